import { sleep, until } from '../support/wait.js';
import { queued, recovered, scenario } from './scene.js';

const LIMITED = ['--maxmemory', '100mb'];

for (const policy of ['allkeys-lru', 'allkeys-random']) {
  scenario(`${policy} is refused with the fix, until it is mended`, async (scene) => {
    const server = await scene.server(...LIMITED, '--maxmemory-policy', policy);
    const engine = scene.engine(server.url);
    await expect(engine.acquire('k', { wait: Infinity })).rejects.toThrow(
      new RegExp(`${policy}.*noeviction.*allowEviction`),
    );
    await expect(engine.ping()).rejects.toThrow(policy);
    await server.client.config('SET', 'maxmemory-policy', 'noeviction');
    await recovered(engine);
    await expect(engine.withLock('k', async () => 'in')).resolves.toBe('in');
  });
}

scenario(
  'a policy is accepted with allowEviction, with no memory limit, or if the server will not say',
  async (scene) => {
    const policy = ['--maxmemory-policy', 'allkeys-lru'];
    const cases = [
      [[...LIMITED, ...policy], { allowEviction: ' TRUE ' }],
      [policy, {}],
      [[...LIMITED, ...policy, '--rename-command', 'INFO', ''], {}],
    ] as const;
    for (const [args, options] of cases) {
      const engine = scene.engine((await scene.server(...args)).url, options);
      await expect(engine.withLock('k', async () => 'in')).resolves.toBe('in');
    }
  },
);

scenario('a policy that is set later stops new locks, and lets holders finish', async (scene) => {
  const server = await scene.server(...LIMITED);
  const engine = await scene.connected(server.url, { lease: 1500 });
  const lock = await engine.acquire('held');
  await server.client.config('SET', 'maxmemory-policy', 'allkeys-lru');
  await until(() =>
    engine.withLock('k', () => sleep(20)).catch(({ message }) => message.includes('allkeys-lru')),
  );
  await sleep(1600);
  await lock.release();
  expect(await server.client.exists('lock:{held}')).toBe(0);
});

scenario('holders renew and release when memory is full', async (scene) => {
  const server = await scene.server();
  const [holder, waiter] = [scene.engine(server.url, { lease: 1500 }), scene.engine(server.url)];
  const lock = await holder.acquire('k');
  await server.client.config('SET', 'maxmemory', '1');
  await server.client.script('FLUSH');
  await expect(server.client.set('any', 'thing')).rejects.toThrow('OOM');
  await expect(waiter.acquire('k', { wait: 2000 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
  const next = waiter.withLock('k', async () => 'in');
  await queued(holder, 'k');
  await lock.release();
  await expect(next).resolves.toBe('in');
});
