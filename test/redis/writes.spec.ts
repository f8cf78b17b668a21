import { queued, scenario } from './scene.js';

scenario('a refused try and a look at a lock write nothing', async (scene) => {
  const server = await scene.server();
  const [holder, other] = [scene.engine(server.url), scene.engine(server.url)];
  const writes = async () => /changes_since_last_save:(\d+)/.exec(await server.client.info('persistence'))[1];
  await holder.acquire('solo');
  await Promise.all([holder, other].map((engine) => engine.acquire('shared', { mode: 'read' })));

  const before = await writes();
  for (const key of ['solo', 'shared']) {
    expect(await other.tryAcquire(key)).toBeNull();
    expect(await other.registry.inspect(key)).toMatchObject({ key, waiting: 0 });
  }
  expect(await writes()).toBe(before);

  void other.acquire('solo').catch(() => undefined);
  await queued(holder, 'solo');
  expect(await writes()).not.toBe(before);
});
