import { randomUUID } from 'node:crypto';
import { LockEngine, RedissonLockStore } from 'nestjs-distributed-lock/core';
import { FaultyStore } from '../../lib/testing/faulty-store.js';
import { aborted } from '../../lib/testing/fleet.js';
import { useRedis } from '../support/redis-server.js';
import { sleep, until } from '../support/wait.js';
import { Jvm } from './redisson/jvm.js';

const LEASE = 1500;
const redis = useRedis();
let jvm: Jvm;
let name: string;
const engines: LockEngine[] = [];

function replica({ store = new RedissonLockStore(redis().url), ...options } = {}) {
  engines.push(new LockEngine({ store, shutdownTimeout: 0, ...options }));
  return engines.at(-1);
}

const channelOf = (lock) => `redisson_lock__channel:${lock.includes('{') ? lock : `{${lock}}`}`;
const javaWaits = (lock) => until(async () => (await redis().client.pubsub('NUMSUB', channelOf(lock)))[1]);

async function increment(pause: number) {
  const read = Number(await redis().client.get(`${name}:counter`));
  await sleep(pause);
  await redis().client.set(`${name}:counter`, read + 1);
}
const counter = async () => Number(await redis().client.get(`${name}:counter`));

beforeAll(async () => (jvm = await Jvm.start('single', redis().url, LEASE)), 60_000);
afterAll(() => jvm?.stop());
beforeEach(() => void (name = `order:${randomUUID()}`));
afterEach(() => Promise.all(engines.splice(0).map((engine) => engine.close())));

describe('RedissonLockStore beside Redisson in a JVM', () => {
  it('loses an update when neither side locks', async () => {
    await Promise.all([jvm.call('incrementUnlocked', name, 1000), increment(1000)]);
    expect(await counter()).toBe(1);
  });

  it('loses no update to one counter, though holds on both sides outlast two leases', async () => {
    const pauses = Array.from({ length: 40 }, (_, index) => (index === 10 ? 2 * LEASE + 200 : 2));
    const node = async (engine, list) => {
      for (const pause of list) await engine.withLock(name, () => increment(pause));
    };
    const options = { lease: LEASE, wait: '40s' };
    const [result] = await Promise.all([
      jvm.call('increment', name, pauses),
      node(replica(options), pauses),
      node(replica(options), pauses.slice(11)),
    ]);
    expect([result, await counter()]).toEqual(['true', 40 + 40 + 29]);
    await until(async () => (await redis().client.keys(`*${name}*`)).length === 1);
  }, 60_000);

  it.each(['plain', '{tag}:1', 'a{b', 'a}b', '{}', 'é 🔒*'])(
    'excludes and wakes both ways on the name %s',
    async (text) => {
      const wakes = [];
      const store = new RedissonLockStore(redis().url);
      const watched = {
        connect: ({ listener, ...context }) => {
          const wake = (key, id) => (wakes.push([key, id]), listener.wake(key, id));
          return store.connect({ ...context, listener: Object.create(listener, { wake: { value: wake } }) });
        },
      };
      const engine = replica({ store: watched as never, lease: '5 min' });

      // Without our message, Java would sleep until the lease ends or its own wait does.
      const lock = await engine.acquire(text);
      expect(await jvm.call('tryLock', text)).toBe('false');
      const waiter = jvm.call('tryLock', text, 120_000);
      await javaWaits(text);
      await sleep(100);
      await lock.release();
      expect(await waiter).toBe('true');

      expect(await engine.tryAcquire(text)).toBeNull();
      const next = engine.withLock(text, ({ token }) => token);
      await until(async () => (await engine.registry.inspect(text)).waiting === 1);
      expect(wakes).toEqual([]);
      await jvm.call('unlock', text);
      expect(await next).toBeGreaterThan(lock.token);
      await until(() => wakes.some(([key, id]) => key === text && id === undefined));
    },
  );

  it('stays out until Java has left as often as it entered, and Java cannot unlock for it', async () => {
    const engine = replica();
    for (const command of ['tryLock', 'tryLock', 'unlock'])
      expect(await jvm.call(command, name)).toBe('true');
    expect(await engine.tryAcquire(name)).toBeNull();
    await jvm.call('unlock', name);
    await engine.withLock(name, async () => {
      expect(await jvm.call('isLocked', name)).toBe('true');
      expect(await jvm.call('unlock', name)).toBe('IllegalMonitorStateException');
    });
    expect(await jvm.call('isLocked', name)).toBe('false');
  });

  it('waits for a Java holder whose thread id is negative', async () => {
    const engine = replica();
    await jvm.call('lockAsync', name, -42);
    expect(await redis().client.hkeys(name)).toEqual([expect.stringMatching(/:-42$/)]);
    await expect(engine.acquire(name, { wait: 100 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    const entering = engine.withLock(name, () => 'in');
    await jvm.call('unlockAsync', name, -42);
    expect(await entering).toBe('in');
  });

  it('lets Java past a process that never stops asking', async () => {
    const engine = replica();
    let done = false;
    const greedy = [1, 2, 3, 4].map(async () => {
      while (!done) await engine.withLock(name, () => sleep(1));
    });
    const results = [];
    for (let round = 0; round < 3; round++)
      results.push(await jvm.call('tryLock', name, 5000), await jvm.call('unlock', name));
    done = true;
    await Promise.all(greedy);
    expect(results).toEqual(Array(6).fill('true'));
  });

  it("gives whoever listens on Redisson's channel a head start after each release", async () => {
    const listener = redis().client.duplicate();
    await listener.subscribe(channelOf(name));
    const engine = replica();
    // With maxHold each call gets a grant of its own, whose token is the server's clock in microseconds.
    const take = () => engine.withLock(name, ({ token }) => token, { maxHold: '1 min' });
    const tokens = await Promise.all([1, 2, 3, 4, 5].map(take)).finally(() => listener.disconnect());
    expect(Math.min(...tokens.slice(1).map((token, index) => token - tokens[index]))).toBeGreaterThan(19_000);
  });

  it('keeps its own waiters in order when Java goes first', async () => {
    const slow = new FaultyStore(new RedissonLockStore(redis().url));
    const [holder, first, second] = [replica(), replica({ store: slow as never }), replica()];
    const lock = await holder.acquire(name);
    const entered = [];
    const calls = [];
    for (const engine of [first, second]) {
      calls.push(engine.withLock(name, () => entered.push(engine === first ? 'first' : 'second')));
      await until(async () => (await holder.registry.inspect(name)).waiting === calls.length);
    }
    slow.fault = () => 'fail';
    await lock.release();
    expect(await jvm.call('tryLock', name)).toBe('true');
    slow.fault = () => undefined;
    await sleep(2000);
    expect(entered).toEqual([]);
    await jvm.call('unlock', name);
    await Promise.all(calls);
    expect(entered).toEqual(['first', 'second']);
  });

  it('lets each side in when the lease of the other ends', async () => {
    const wire = new FaultyStore(new RedissonLockStore(redis().url));
    await jvm.call('lockFor', name, 500);
    const lock = await replica({ store: wire as never, lease: 1000 }).acquire(name);
    await wire.crash();
    expect(await jvm.call('tryLock', name, 5000)).toBe('true');
    expect(lock.held).toBe(false);
    await jvm.call('unlock', name);
  });

  it('keeps Java out for minHold, and no longer', async () => {
    const lock = await replica({ lease: '5 min' }).acquire(name, { minHold: 1500 });
    const start = performance.now();
    const waiter = jvm.call('tryLock', name, 120_000);
    await javaWaits(name);
    await lock.release();
    expect(await waiter).toBe('true');
    expect(performance.now() - start).toBeGreaterThan(1300);
    await jvm.call('unlock', name);
  });

  it("hears of Java's forceUnlock, and leaves the next holder alone", async () => {
    const lock = await replica({ lease: '5 min' }).acquire(name);
    expect(await jvm.call('forceUnlock', name)).toBe('true');
    expect(await jvm.call('tryLock', name)).toBe('true');
    await aborted(lock);
    await expect(lock.release()).rejects.toMatchObject({ code: 'LOCK_LOST' });
    expect(await jvm.call('unlock', name)).toBe('true');
  });

  it("lists Java's holder, and can take the lock from it", async () => {
    const { registry } = replica();
    await jvm.call('tryLock', name);
    const listed = [];
    for await (const info of registry.list()) if (info.key === name) listed.push(info);
    expect(listed).toMatchObject([{ mode: 'exclusive', holders: [{ host: 'Redisson', token: 0 }] }]);
    expect(await registry.forceRelease(name)).toBe(true);
    expect(await jvm.call('unlock', name)).toBe('IllegalMonitorStateException');
  });

  it('puts namePrefix before the name, but neither prefix nor the keyPrefix of ioredis', async () => {
    const source = { host: '127.0.0.1', port: redis().port, keyPrefix: 'app:' };
    await replica({ store: new RedissonLockStore(source, { namePrefix: 'shop:' }), prefix: 'a:' }).acquire(
      name,
    );
    expect(await jvm.call('isLocked', `shop:${name}`)).toBe('true');
    expect(await replica({ prefix: 'b:' }).tryAcquire(`shop:${name}`)).toBeNull();
  });

  it('refuses modes that an RLock does not have, and options that do not exist', async () => {
    for (const options of [{ mode: 'read' }, { permits: 2 }, { fair: true }] as const)
      await expect(replica().acquire(name, options)).rejects.toThrow(/RedissonLockStore has no/);
    const lock = await replica().acquire(name);
    await expect(lock.handOff({ ttl: '1s' })).rejects.toThrow(/cannot hand a lock off/);
    expect(() => new RedissonLockStore(redis().url, { prefix: 'a' } as never)).toThrow(
      /It takes: namePrefix/,
    );
  });

  it('leaves alone what is not an RLock', async () => {
    const { client } = redis();
    const engine = replica();
    await client.hset(`${name}:hash`, 'user:1', 5);
    await client.set(`${name}:text`, 'value');
    for (const key of [`${name}:hash`, `${name}:text`, 'lock:redisson:state:{k}']) {
      await expect(engine.acquire(key)).rejects.toMatchObject({
        message: expect.stringContaining('something other than a Redisson RLock'),
        reason: 'key',
      });
      expect(await engine.registry.forceRelease(key, ['user:1'])).toBe(false);
    }
    for await (const { key } of engine.registry.list(name)) throw new Error(`${key} is listed`);
    expect(await client.hgetall(`${name}:hash`)).toEqual({ 'user:1': '5' });
  });
});
