import { sleep, until } from '../support/wait.js';
import { failureOf, queued, recovered, scenario, subscribers } from './scene.js';

async function behindProxy(scene, options?) {
  const server = await scene.server();
  const proxy = await scene.proxy(server);
  const [engine, other] = await Promise.all([
    scene.connected(proxy.url, options),
    scene.connected(server.url),
  ]);
  await until(async () => (await subscribers(server)) === 2);
  return { server, proxy, engine, other };
}

describe('a lost reply', () => {
  scenario('to an acquire: the body runs once, and the lock is free afterwards', async (scene) => {
    const { proxy, engine, other } = await behindProxy(scene);
    const lost = proxy.loseReply(/lock:\{k\}/);
    const body = jest.fn(async () => 'done');
    await expect(engine.withLock('k', body)).resolves.toBe('done');
    await lost;
    expect(body).toHaveBeenCalledTimes(1);
    expect(await other.tryAcquire('k')).not.toBeNull();
  });

  scenario('to a renewal: the hold survives', async (scene) => {
    const { proxy, engine, other } = await behindProxy(scene, { lease: 1500 });
    await engine.withLock('k', async () => {
      await proxy.loseReply(/lock:\{k\}/);
      await expect(other.acquire('k', { wait: 2000 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    });
    expect(await other.tryAcquire('k')).not.toBeNull();
  });

  scenario("to a release: the call succeeds, and the retry spares the successor's lock", async (scene) => {
    const { proxy, engine, other } = await behindProxy(scene);
    const lock = await engine.acquire('k');
    const next = other.acquire('k');
    await queued(other, 'k');
    await Promise.all([proxy.loseReply(/lock:\{k\}/), lock.release()]);
    const successor = await next;
    await engine.close();
    await successor.release();
    expect(await other.registry.inspect('k')).toBeNull();
  });
});

describe('a silent connection', () => {
  scenario('fails an acquire on time, and one that arrives late blocks nobody', async (scene) => {
    const { proxy, engine, other } = await behindProxy(scene);
    proxy.silence();
    const error = await failureOf(engine.acquire('k', { wait: 500 }));
    expect(error.code).toBe('LOCK_UNAVAILABLE');
    expect(error.after).toBeLessThan(500 + 2000);
    proxy.heal();
    await recovered(engine);
    await expect(other.withLock('k', async () => 'in', { wait: 3000 })).resolves.toBe('in');
  });

  scenario('aborts a holder before anyone else enters', async (scene) => {
    const { proxy, engine, other } = await behindProxy(scene, { lease: 1000 });
    const lock = await engine.acquire('k');
    const { signal } = lock;
    proxy.silence();
    const successor = await other.acquire('k');
    expect(signal.reason).toMatchObject({ code: 'LOCK_LOST' });
    expect(successor.token).toBeGreaterThan(lock.token);
  });

  scenario('is replaced, and the waiting call goes on', async (scene) => {
    const { proxy, engine } = await behindProxy(scene);
    for (const connection of proxy.connections) connection.silence();
    await expect(engine.withLock('k', async () => 'in')).resolves.toBe('in');
  });

  scenario('is replaced in time to renew a short lease', async (scene) => {
    const { proxy, engine, other } = await behindProxy(scene, { lease: 2000 });
    await engine.withLock('k', async () => {
      // Just after a heartbeat, so that only the renewal can reveal the silence in time.
      const commands = [...proxy.connections].find(({ isSubscriber }) => !isSubscriber);
      const { length } = commands.sent;
      await until(() => commands.sent.includes('info', length));
      await engine.ping();
      commands.silence();
      await expect(other.acquire('k', { wait: 2500 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    });
  });

  scenario('of the subscriber lets waiters in within a second, and is replaced', async (scene) => {
    const { proxy, engine, other } = await behindProxy(scene);
    const subscriber = () => [...proxy.connections].findLast(({ isSubscriber }) => isSubscriber);
    const first = subscriber();
    first.silence();
    const lock = await other.acquire('k');
    const waiter = engine.acquire('k');
    await queued(other, 'k');
    await lock.release();
    const releasedAt = performance.now();
    await waiter;
    expect(performance.now() - releasedAt).toBeLessThan(1000);
    await until(() => !first.open && subscriber() !== first);
  });
});

scenario('a slow link is not taken for a dead one', async (scene) => {
  const server = await scene.server();
  const proxy = await scene.proxy(server);
  proxy.delay(300);
  const engine = await scene.connected(proxy.url);
  await engine.withLock('k', () => sleep(1500));
  expect(proxy.accepted).toBe(2);
});

scenario('a cut connection to the same server costs no hold and no grace', async (scene) => {
  const { proxy, engine } = await behindProxy(scene);
  await engine.withLock('held', async () => {
    proxy.cut();
    await recovered(engine);
    await expect(engine.registry.advanceRecord('r', 1, 'v', 1000)).resolves.toMatchObject({ version: 1 });
  });
});

scenario('SCRIPT FLUSH is invisible', async (scene) => {
  const { server, engine, other } = await behindProxy(scene);
  const load = scene.load([engine, other], ['a', 'b']);
  for (let round = 0; round < 5; round++) {
    await load.advances();
    await server.client.script('FLUSH');
  }
  await load.advances();
  expect(await load.stop()).toEqual({ errors: [], violations: [] });
});

scenario(
  'READONLY leads to a new connection, and so to the new primary behind the address',
  async (scene) => {
    const { server, proxy, engine } = await behindProxy(scene);
    const promoted = await scene.server();
    proxy.targetPort = promoted.port;
    await server.client.replicaof('127.0.0.1', promoted.port);
    await engine.withLock('k', async () => expect(await promoted.client.exists('lock:{k}')).toBe(1));
    await until(async () => (await subscribers(promoted)) > 0);
  },
);

scenario('subscriptions do not grow with the number of keys', async (scene) => {
  const { server, proxy, engine, other } = await behindProxy(scene);
  const keys = Array.from({ length: 200 }, (_, index) => `k${index}`);
  const lock = await other.acquire(keys);
  const waiters = Promise.all(keys.map((key) => engine.withLock(key, async () => key)));
  await queued(other, keys.at(-1));
  expect([await subscribers(server), await server.client.pubsub('NUMPAT'), proxy.accepted]).toEqual([
    2, 0, 2,
  ]);
  await lock.release();
  expect(await waiters).toEqual(keys);
});
