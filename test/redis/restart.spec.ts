import { until } from '../support/wait.js';
import { failureOf, recovered, scenario } from './scene.js';

const WITHOUT_INFO = ['--rename-command', 'INFO', ''];

for (const [title, args] of [
  ['an empty restart', []],
  ['an empty restart of a server without INFO', WITHOUT_INFO],
] as const) {
  scenario(`after ${title} the holder keeps others out, and is told LOCK_LOST`, async (scene) => {
    const server = await scene.server(...args);
    const proxy = await scene.proxy(server);
    const [holder, rival] = await Promise.all([scene.connected(proxy.url), scene.connected(server.url)]);
    let entered;
    let token;
    const call = holder.withLock('k', async (lock) => {
      token = lock.token;
      const next = rival.acquire('k', { wait: 20_000 }).then((successor) => (entered = successor));
      // The rival is back first: only its grace keeps it out.
      proxy.refuse();
      await server.restart();
      await recovered(rival);
      await expect(rival.registry.advanceRecord('r', 1, 'v', 1000)).rejects.toThrow(
        'putting their locks back',
      );
      proxy.heal();
      await until(() => lock.signal.aborted);
      await rival.withLock('other', async () => undefined);
      await expect(rival.tryAcquire('k')).resolves.toBeNull();
      expect(entered).toBeUndefined();
      return { next };
    });
    const error = await failureOf(call);
    expect(error).toMatchObject({ code: 'LOCK_LOST', result: { next: expect.anything() } });
    expect((await error.result.next).token).toBeGreaterThan(token);
  });
}

scenario('an idle holder puts its hold back by itself, long before its next renewal', async (scene) => {
  const server = await scene.server();
  const holder = await scene.connected(server.url, { lease: '5 min' });
  await holder.acquire('k');
  await server.restart();
  await until(() => server.client.exists('lock:{k}'), 2000);
});

scenario('a hold outlasts a restart that kept the data', async (scene) => {
  const server = await scene.server('--appendonly', 'yes', '--appendfsync', 'always');
  const holder = await scene.connected(server.url);
  const call = holder.withLock('k', async () => {
    await server.restart();
    return holder.withLock('other', async () => 'done');
  });
  await expect(call).resolves.toBe('done');
});

scenario('a fresh server costs no delay, even if it was down at boot', async (scene) => {
  const server = await scene.server();
  await server.kill();
  const engine = scene.engine(server.url);
  await expect(engine.ping()).rejects.toThrow('ECONNREFUSED');
  await server.resume();
  await recovered(engine);
  // A record write is not retried, so it would fail during a grace.
  await expect(engine.registry.advanceRecord('r', 1, 'v', 1000)).resolves.toMatchObject({ version: 1 });
});

scenario('a restart under load gives no lock two holders', async (scene) => {
  const server = await scene.server();
  const engines = await Promise.all([1, 2, 3].map(() => scene.connected(server.url)));
  const load = scene.load(engines, ['a', 'b', 'c']);
  await load.advances();
  await server.restart();
  await load.advances();
  expect((await load.stop()).violations).toEqual([]);
});
