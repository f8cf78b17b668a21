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

scenario(
  'calls wait out the grace of a new server, even with no wait and if it was down at boot',
  async (scene) => {
    const server = await scene.server();
    await server.kill();
    const engine = scene.engine(server.url);
    await expect(engine.ping()).rejects.toThrow('ECONNREFUSED');
    await server.resume();
    const startedAt = performance.now();
    await recovered(engine);
    const late = scene.engine(server.url);
    const entries = [engine, late].flatMap((each, index) =>
      [0, 100].map((wait) =>
        each.withLock(`k${index}-${wait}`, async () => performance.now() - startedAt, { wait }),
      ),
    );
    // A record write is not retried, so it would fail if it had to wait too.
    await expect(engine.registry.advanceRecord('r', 1, 'v', 1000)).resolves.toMatchObject({ version: 1 });
    for (const after of await Promise.all(entries)) expect(after).toBeGreaterThan(1900);
    expect(late.seen).toEqual([]);
  },
);

scenario(
  'a process that first connects just after an empty restart does not enter beside a holder',
  async (scene) => {
    const server = await scene.server();
    const proxy = await scene.proxy(server);
    const lock = await (await scene.connected(proxy.url)).acquire('k');
    proxy.refuse();
    await server.restart();
    const newcomer = scene.engine(server.url);
    const attempt = newcomer.tryAcquire('k');
    // The newcomer is there first: only its grace keeps it out.
    await recovered(newcomer);
    proxy.heal();
    expect(await attempt).toBeNull();
    expect(lock.signal.aborted).toBe(true);
  },
);

scenario('a restart under load gives no lock two holders', async (scene) => {
  const server = await scene.server();
  const engines = await Promise.all([1, 2, 3].map(() => scene.connected(server.url)));
  const load = scene.load(engines, ['a', 'b', 'c']);
  await load.advances();
  await server.restart();
  await load.advances();
  expect((await load.stop()).violations).toEqual([]);
});
