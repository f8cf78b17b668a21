import { RedisNode } from '../support/redis-node.js';
import { Replicated } from '../support/topologies.js';
import { sleep, until } from '../support/wait.js';
import { expectWaitWithoutInfo } from './version-checks.js';
import { callsOf, failureOf, recovered, scenario, sentCommands } from './scene.js';

const WITHOUT = (command) => ['--user', 'default', 'on', 'nopass', '~*', '&*', '+@all', `-${command}`];

async function replicated(scene, shape = {}) {
  const topology = await scene.own(Replicated.start({ replicas: 1, proxied: true, ...shape }));
  const [primary, replica] = topology.nodes;
  return { topology, redis: topology.redis, primary, replica };
}

scenario('a grant, a renewal and a record count only once the replica has them', async (scene) => {
  const { redis, primary, replica } = await replicated(scene);
  const engine = await scene.connected(redis, { lease: 3000 });
  primary.peerProxy.delay(100);
  await engine.registry.advanceRecord('r', 1, 'v', 60_000);
  expect(await replica.client.keys('*record*')).toHaveLength(1);
  await engine.acquire('k');
  const expiry = await replica.client.pexpiretime('lock:{k}');
  expect(expiry).toBeGreaterThan(0);
  await new Promise((resolve) => engine.events.subscribe(({ type }) => type === 'renewed' && resolve(type)));
  expect(await replica.client.pexpiretime('lock:{k}')).toBeGreaterThan(expiry + 500);
});

scenario('a grant that a replica lacks is retried until the wait ends, then undone', async (scene) => {
  const { redis, replica } = await replicated(scene, { replicas: 2 });
  const [engine, content] = await Promise.all(
    [2, '1'].map((replicas) => scene.connected(redis, { replicas })),
  );
  replica.server.signal('SIGSTOP');
  const body = jest.fn();
  const error = await failureOf(engine.withLock('k', body, { wait: 2000 }));
  expect(error).toMatchObject({
    code: 'LOCK_UNAVAILABLE',
    message: expect.stringContaining('1 of 2 replicas'),
  });
  expect(error.after).toBeLessThan(2000 + 2000);
  expect(body).not.toHaveBeenCalled();
  await until(async () => (await content.registry.inspect('k')) === null, 2000);

  await expect(content.withLock('k', async () => 'in', { wait: 0 })).resolves.toBe('in');
  replica.server.signal('SIGCONT');
  await recovered(engine);
  await expect(engine.withLock('k', async () => 'in')).resolves.toBe('in');
});

scenario('a call goes on when the replica catches up, and ping tells of the shortfall', async (scene) => {
  const { topology, redis, primary } = await replicated(scene);
  const engine = await scene.connected(redis);
  topology.isolate(primary);
  const call = engine.withLock('k', async () => 'in');
  await until(() =>
    engine.ping().then(
      () => false,
      ({ message }) => message.includes('0 of 1 replicas'),
    ),
  );
  topology.heal();
  await expect(call).resolves.toBe('in');
});

scenario('a holder whose renewals reach no replica loses its hold', async (scene) => {
  const { topology, redis, primary } = await replicated(scene);
  const lock = await (await scene.connected(redis, { lease: 1500 })).acquire('k');
  topology.isolate(primary);
  await until(() => lock.signal.aborted);
  expect(lock.signal.reason).toMatchObject({ code: 'LOCK_LOST' });
});

scenario('a release is answered while every connection for grants is blocked', async (scene) => {
  const { topology, redis, primary } = await replicated(scene);
  const engine = await scene.connected(redis);
  const lock = await engine.acquire('held');
  topology.isolate(primary);
  const waits = () => sentCommands(primary.proxy, 'lock:{stalled').filter((names) => names.includes('wait'));
  for (let index = 0; waits().length < 3; index++) {
    engine.acquire(`stalled${index}`).catch(() => undefined);
    await sleep(5);
  }
  await lock.release();
  expect(await primary.client.exists('lock:{held}')).toBe(0);
  const [main] = sentCommands(primary.proxy, 'lock:{ping-0}');
  expect(main).not.toContain('wait');
  expect([...primary.proxy.connections].find(({ sent }) => sent.includes('lock:{ping-0}')).sent).toContain(
    '{held}',
  );
});

scenario('grants that are ready together share a WAIT, and releases take none', async (scene) => {
  const { redis, primary } = await replicated(scene);
  const engine = await scene.connected(redis);
  const locks = await Promise.all(Array.from({ length: 20 }, (_, index) => engine.acquire(`k${index}`)));
  await Promise.all(locks.map((lock) => lock.release()));
  const sent = sentCommands(primary.proxy, 'lock:{k').flat();
  // The engine sends its first few operations ahead of the rest.
  expect([1, 2]).toContain(sent.filter((name) => name === 'wait').length);
});

scenario('without replicas no WAIT is sent, until one arrives', async (scene) => {
  const { redis, primary } = await replicated(scene, { replicas: 0 });
  const engine = await scene.connected(redis);
  await engine.withLock('k', async () => undefined);
  expect(await callsOf(primary, 'wait')).toBe(0);
  await scene.own(RedisNode.start({}, () => ['--replicaof', '127.0.0.1', String(primary.peerPort)]));
  await until(() => engine.withLock('k', () => sleep(50)).then(() => callsOf(primary, 'wait')));
});

scenario('a replica that has left is waited for a little longer, and then done without', async (scene) => {
  const { redis, primary, replica } = await replicated(scene);
  const engine = await scene.connected(redis);
  const lock = await engine.acquire('held');
  await replica.server.kill();
  await until(async () => (await primary.info()).connected_slaves === '0');
  await expect(engine.acquire('k', { wait: 0 })).rejects.toThrow('0 of 1 replicas');
  await recovered(engine);
  await expect(engine.withLock('k', async () => 'in')).resolves.toBe('in');
  await lock.release();
});

scenario('the replicas option holds however many are connected', async (scene) => {
  const { topology, redis, primary } = await replicated(scene);
  const [strict, lax] = [scene.engine(redis, { replicas: 2 }), await scene.connected(redis, { replicas: 0 })];
  await expect(strict.acquire('a', { wait: 0 })).rejects.toThrow('of 2 replicas');
  topology.isolate(primary);
  await expect(lax.withLock('b', async () => 'in')).resolves.toBe('in');
});

scenario('replicas are found and waited for without INFO', (scene) => expectWaitWithoutInfo(scene));

scenario('without WAIT locks work, unless the replicas option asks for it', async (scene) => {
  const { redis } = await replicated(scene, { args: WITHOUT('wait') });
  await expect(scene.engine(redis).withLock('k', async () => 'in')).resolves.toBe('in');
  await expect(scene.engine(redis, { replicas: 1 }).acquire('k')).rejects.toThrow(
    'replicas option needs WAIT',
  );
});

scenario('a grant that is sent again after SCRIPT FLUSH gets a WAIT again', async (scene) => {
  const { redis, primary, replica } = await replicated(scene);
  const engine = await scene.connected(redis);
  await engine.withLock('warm', async () => undefined);
  primary.peerProxy.delay(100);
  await primary.client.script('FLUSH');
  await engine.acquire('k');
  expect(await replica.client.exists('lock:{k}')).toBe(1);
  expect(sentCommands(primary.proxy, 'lock:{k}')[0].join(' ')).toMatch(/evalsha wait eval wait/);
});
