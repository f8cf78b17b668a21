import { RedisLockStore } from 'nestjs-distributed-lock/core';
import { acquire, scriptRunner, times } from '../rules/script-runner.js';
import { until } from '../support/wait.js';
import { scenario } from './scene.js';

scenario('a large inspection that fails does not fail the grant that shares its script', async (scene) => {
  const server = await scene.server();
  const proxy = await scene.proxy(server);
  const run = await scriptRunner(server.client);
  await run(times(300, (index) => acquire('large', `a.${index}`, { permits: 1000, lease: 600_000 })));
  // A server that has just started grants nothing.
  await until(async () => Number(/uptime_in_seconds:(\d+)/.exec(await server.client.info())[1]) >= 3);
  const listener = { wake() {}, revoked() {}, reset() {}, resumed() {} };
  const connection = new RedisLockStore(proxy.url).connect({ prefix: 'lock:', client: 'b', listener });
  scene.defer(() => connection.close());
  await connection.ping();

  void proxy.loseReply(/\r\nhscan\r\n/);
  const outcomes = await new Promise<unknown[]>((resolve) => {
    const answered = [];
    let left = 2;
    connection.execute([{ type: 'inspect', key: 'large' }, acquire('k', 'b.1')], (index, outcome) => {
      answered[index] = outcome;
      if (--left === 0) resolve(answered);
    });
  });
  expect(outcomes).toEqual([expect.any(Error), expect.objectContaining({ granted: true })]);
});
