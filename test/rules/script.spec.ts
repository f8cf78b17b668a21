import { WAITER_TTL } from '../../lib/stores/protocol.js';
import { BATCH } from '../../lib/stores/redis/lua.generated.js';
import { callsOf, scenario } from '../redis/scene.js';
import { sleep, until } from '../support/wait.js';
import { acquire, commandCount, release, scriptRunner, times } from './script-runner.js';
import { expectRefusalWithoutWrites, expectWorkWhenFull } from './server-checks.js';

scenario('a full server takes every operation', async (scene) => expectWorkWhenFull(await scene.server()));

scenario('a server that takes no writes fails the whole batch', async (scene) =>
  expectRefusalWithoutWrites(await scene.server()),
);

scenario('a hint that the script may not publish is published after it', async (scene) => {
  const { client } = await scene.server();
  const script = BATCH.replace("redis.pcall('PUBLISH', each[1], each[2])", "redis.pcall('PUBLISH')");
  expect(script).not.toBe(BATCH);
  const run = await scriptRunner(client, { script });
  const subscriber = client.duplicate();
  scene.defer(() => subscriber.disconnect());
  await subscriber.subscribe('lock:client:b');
  const heard = new Promise((resolve) => subscriber.on('message', (_, message) => resolve(message)));

  await run([acquire('k', 'a.1'), acquire('k', 'b.1', { askedAt: 7 })]);
  const [, { token }] = await run([release('k', 'a.1'), acquire('k', 'b.1')]);
  expect(await heard).toBe(`granted b.1 ${token} 7 lock:{k}`);
});

scenario('no script walks through a semaphore with 10,000 holders', async (scene) => {
  const { client } = await scene.server();
  const runBatch = await scriptRunner(client);
  const permits = 10_000;
  let mostCommands = 0;
  async function run(operation) {
    const before = await commandCount(client);
    const [reply] = await runBatch([operation]);
    mostCommands = Math.max(mostCommands, (await commandCount(client)) - before);
    return reply;
  }
  async function decide(operation) {
    for (;;) {
      const reply = await run(operation);
      if (reply.retryIn !== 0) return reply;
    }
  }
  for (let start = 0; start < permits; start += 500) {
    await runBatch(times(500, (index) => acquire('k', `a.${start + index}`, { permits, lease: 600_000 })));
  }
  const attempt = (id) => acquire('k', id, { permits, callers: 0 });
  expect((await decide(attempt('b.1'))).granted).toBe(false);

  // The holder that expires is the last that a sweep comes to.
  await runBatch([release('k', 'a.9999', { keep: 50 })]);
  await sleep(60);
  expect((await decide(attempt('b.2'))).granted).toBe(true);
  expect((await decide(attempt('b.3'))).granted).toBe(false);
  const { holders } = await run({ type: 'inspect', key: 'k' });
  expect(new Set(holders.map(({ id }) => id)).size).toBe(permits);
  expect(mostCommands).toBeLessThan(300);
});

scenario('idle waiters ask a fifth as often or less, and enter at once', async (scene) => {
  const server = await scene.server();
  const [holder, follower] = await Promise.all(
    [1, 2].map(() => scene.connected(server.url, { lease: '10 min' })),
  );
  const keys = times(50, (index) => `k${index}`);
  const locks = await Promise.all(keys.map((key) => holder.acquire(key)));
  const entered = Promise.all(keys.map((key) => follower.acquire(key, { wait: Infinity })));
  await until(async () => {
    const lists = await Promise.all(keys.map((key) => server.client.hexists(`lock:{${key}}`, 'idle')));
    return lists.every(Boolean);
  }, 20_000);

  // Each operation of the rules starts with one TYPE.
  const [before, startedAt] = [await callsOf(server, 'type'), performance.now()];
  await sleep(7000);
  const asks = (await callsOf(server, 'type')) - before;
  const asksIfNotIdle = (keys.length * (performance.now() - startedAt)) / (WAITER_TTL / 4);
  expect(asks).toBeGreaterThan(0);
  expect(asks).toBeLessThan(asksIfNotIdle / 5);

  await Promise.all(locks.map((lock) => lock.release()));
  const releasedAt = performance.now();
  await entered;
  expect(performance.now() - releasedAt).toBeLessThan(2000);
});
