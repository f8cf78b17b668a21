import { inspect } from 'node:util';
import { VendorProxy, type VendorRules } from '../support/vendor-proxy.js';
import { sleep, until } from '../support/wait.js';
import { failureOf, queued, scenario, subscribers } from './scene.js';
import { startService, type Vendor, VENDORS } from './vendors.js';

const CLOUD = 'Redis Cloud or Azure Managed Redis';
const KEYS = Array.from({ length: 20 }, (_, index) => `user:${index}`);
const policy = (name: string) => ['--maxmemory', '8mb', '--maxmemory-policy', name];

for (const vendor of Object.keys(VENDORS) as Vendor[]) {
  scenario(
    `on ${vendor}, the first calls work at once, together, and leave their keys free`,
    async (scene) => {
      const { url, server } = await scene.own(startService(vendor));
      const [engine, other] = [url, url].map((redis) => scene.engine(redis, { prefix: '{app}:lock:' }));
      await other.ping();
      const locks = await Promise.all(KEYS.map((key) => engine.acquire(key, { wait: 0, lease: 1500 })));
      const renewed = new Set();
      engine.events.subscribe((event) => event.type === 'renewed' && renewed.add(event.key));
      await until(async () => renewed.size === KEYS.length && (await subscribers(server)) === 2);
      const next = other.withLock(KEYS[0], async () => 'in');
      await queued(engine, KEYS[0]);
      await Promise.all(locks.map((lock) => lock.release()));
      expect(await next).toBe('in');
      await other.withLock(KEYS, async () => undefined, { wait: 0 });
      expect([...engine.seen, ...other.seen].filter(({ error }) => error)).toEqual([]);
    },
  );
}

for (const [title, rules] of [
  ['shows its limit', {}],
  ['hides its limit', VENDORS[CLOUD].rules],
  ['hides its policy', { lacks: ['info'] }],
] as [string, VendorRules][]) {
  scenario(`a full volatile-lru server that ${title} evicts no lock, minHold or record`, async (scene) => {
    const { port, client } = await scene.server(...policy('volatile-lru'));
    const { url } = await scene.own(VendorProxy.start(port, rules));
    const [holder, rival] = [scene.engine(url), scene.engine(url)];
    const lock = await holder.acquire('held');
    await holder.withLock('kept', async () => undefined, { minHold: '60s' });
    await holder.registry.advanceRecord('job', 7, 'ran', 60_000);
    await client.set('ordinary', 'value', 'EX', 3600);

    // Redis's LRU clock counts seconds. The lock's keys are then the least recently used of all.
    await sleep(1100);
    for (let index = 0; index < 10_000 && (await client.exists('ordinary')); index++) {
      await client.set(`cache:${index}`, 'x'.repeat(100_000), 'EX', 3600);
    }
    for (let index = 0; index < 300; index++)
      await client.set(`more:${index}`, 'x'.repeat(100_000), 'EX', 3600);
    expect(await client.exists('ordinary')).toBe(0);

    expect([await rival.tryAcquire('held'), await rival.tryAcquire('kept')]).toEqual([null, null]);
    expect(await rival.registry.readRecord('job')).toMatchObject({ version: 7, value: 'ran' });
    await lock.release();
    await rival.withLock('held', async () => undefined, { wait: 0 });
  });
}

scenario('allkeys-lru is refused though INFO shows no limit', async (scene) => {
  const { url } = await scene.own(startService(CLOUD, policy('allkeys-lru')));
  await expect(scene.engine(url).acquire('k', { wait: Infinity })).rejects.toThrow(
    /allkeys-lru.*volatile-lru/,
  );
});

scenario('a server that is sharded later costs a reconnection, and no error shows a key', async (scene) => {
  const proxy = await scene.own(VendorProxy.start((await scene.server()).port, {}));
  const engine = await scene.connected(proxy.url);
  Object.assign(proxy.rules, VENDORS[CLOUD].rules);
  const tries = await Promise.allSettled(KEYS.map((key) => engine.registry.readRecord(key)));
  const { reason } = tries.find((outcome) => outcome.status === 'rejected');
  expect(inspect([reason.message, reason.cause], { depth: 9 })).toMatch(/^(?!.*user:).*CROSSSLOT/s);
  await Promise.all(KEYS.map((key) => engine.withLock(key, async () => undefined)));
});

const HOPELESS: [string, VendorRules, string][] = [
  ['hangs up on INFO', { hangsUpOn: 'info' }, 'such as twemproxy'],
  [
    'checks the text of scripts',
    {
      checksScripts:
        'ERR bad lua script for redis cluster, all the keys that the script uses should be passed',
    },
    'script_check_enable',
  ],
  [
    'keeps TIME from scripts',
    { notInScripts: { TIME: 'ERR This Redis command is not allowed from script' } },
    'allows in them the commands',
  ],
];
for (const [title, rules, says] of HOPELESS) {
  scenario(`a service that ${title} gets an error that says why`, async (scene) => {
    const { url } = await scene.own(VendorProxy.start((await scene.server()).port, rules));
    const error = await failureOf(scene.engine(url).acquire('k', { wait: 500 }));
    expect(error).toMatchObject({ code: 'LOCK_UNAVAILABLE', message: expect.stringContaining(says) });
  });
}
