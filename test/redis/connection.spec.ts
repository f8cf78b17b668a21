import { RedisLockStore } from 'nestjs-distributed-lock/core';
import { Sharded } from '../support/topologies.js';
import { until } from '../support/wait.js';
import { scenario, subscribers } from './scene.js';

function connect(scene, redis) {
  const listener = { wake() {}, revoked() {}, reset() {}, resumed: jest.fn() };
  const connection = new RedisLockStore(redis).connect({ prefix: 'lock:', client: 'c', listener });
  scene.defer(() => connection.close());
  return Object.assign(connection, { listener });
}

scenario('hints count as delivered only while the subscription stands', async (scene) => {
  const proxy = await scene.proxy(await scene.server());
  const connection = connect(scene, proxy.url);
  expect(connection.deliversHints).toBe(false);
  await until(() => connection.deliversHints);
  proxy.refuse();
  await until(() => !connection.deliversHints);
  proxy.heal();
  await until(() => connection.deliversHints);
  expect(connection.listener.resumed).toHaveBeenCalledTimes(2);
});

scenario('and not for a user who may subscribe, but not publish', async (scene) => {
  const server = await scene.server();
  await server.client.acl('SETUSER', 'app', 'on', '>pw', '~*', '&*', '+@all', '-publish');
  const connection = connect(scene, server.url.replace('//', '//app:pw@'));
  await until(
    async () => connection.listener.resumed.mock.calls.length > 0 && (await subscribers(server)) === 1,
  );
  await connection.ping();
  expect(connection.deliversHints).toBe(false);
});

scenario(
  "the prefixes of locks are found on every shard, and not those of records or the app's keys",
  async (scene) => {
    const cluster = await scene.own(Sharded.start({ downAfter: 15_000 }));
    const prefixes = ['a:', 'b:lock:', '{tag}:', 'c:', 'd:'];
    for (const prefix of prefixes) await scene.engine(cluster.redis, { prefix }).acquire(`${prefix}{key}`);
    await scene.engine(cluster.redis, { prefix: 'records:' }).registry.advanceRecord('r', 1, 'v', 60_000);
    const { primary } = await cluster.shardOf(await cluster.slotOf('{7}'));
    await primary.client
      .multi()
      .set('cache:{7}', '{"a":1}')
      .hset('user:{7}', 'name', 'x')
      .lpush('list:{7}', 1)
      .exec();

    const found = new Set();
    for await (const page of connect(scene, cluster.nodes[0].server.url).scanPrefixes())
      page.forEach((each) => found.add(each));
    expect(found).toEqual(new Set(prefixes));
    expect(await primary.client.get('cache:{7}')).toBe('{"a":1}');
  },
);
