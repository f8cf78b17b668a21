import { Cluster, Redis } from 'ioredis';
import { Replicated, Sharded } from '../support/topologies.js';
import { sleep, until } from '../support/wait.js';
import { failureOf, queued, recovered, scenario } from './scene.js';

const username = 'app';

/** Gives the user another password, and cuts its connections, as a service does when a token has run out. */
async function setPassword(nodes, password: string) {
  for (const { client } of nodes) {
    await client.acl('SETUSER', username, 'reset', 'on', `>${password}`, '~*', '&*', '+@all');
    await client.call('client', 'kill', 'user', username);
  }
}

/** Every kind of connection is needed for this: the main one, those for grants, and the subscriber. */
async function expectRotation(scene, topology, redis, rotate: (password: string) => void) {
  await setPassword(topology.nodes, 'first');
  const [engine, other] = await Promise.all([scene.connected(redis), scene.connected(topology.redis)]);
  const held = await engine.acquire('held');
  rotate('second');
  await setPassword(topology.nodes, 'second');
  await recovered(engine);
  const lock = await other.acquire('k');
  const next = engine.withLock('k', async () => 'in');
  await queued(other, 'k');
  await lock.release();
  expect(await next).toBe('in');
  await held.release();
  await until(async () => {
    const lists = await Promise.all(topology.nodes.map(({ client }) => client.client('LIST')));
    return / sub=1 .* user=app /.test(lists.join('\n'));
  });
}

scenario('a function in the options gives each new connection its password', async (scene) => {
  const topology = await scene.own(Replicated.start({ replicas: 1 }));
  let password = 'first';
  const credentials = () => sleep(20).then(() => ({ username, password }));
  const redis = { url: topology.nodes[0].server.url, credentials };
  await expectRotation(scene, topology, redis, (next) => (password = next));
});

scenario(
  'so it does for the nodes of a Cluster behind a URL, with the user name of the URL',
  async (scene) => {
    const topology = await scene.own(Sharded.start({ downAfter: 15_000 }));
    let password = 'first';
    const redis = {
      url: topology.nodes[0].server.url.replace('//', '//app@'),
      credentials: () => ({ password }),
    };
    await expectRotation(scene, topology, redis, (next) => (password = next));
  },
);

scenario("a new password in the app's client is used", async (scene) => {
  const topology = await scene.own(Replicated.start({ replicas: 1 }));
  const client = new Redis({ ...topology.redis, username, password: 'first', lazyConnect: true });
  await expectRotation(scene, topology, client, (next) => (client.options.password = next));
});

scenario("a new password in the app's Cluster client is used", async (scene) => {
  const topology = await scene.own(Sharded.start({ downAfter: 15_000 }));
  const client = new Cluster(topology.seeds, {
    redisOptions: { username, password: 'first' },
    lazyConnect: true,
  });
  await expectRotation(scene, topology, client, (next) => (client.options.redisOptions.password = next));
});

scenario('a function that fails or gives no password is named, and asked again', async (scene) => {
  const server = await scene.server();
  await setPassword([server], 'first');
  let give: () => unknown = () => Promise.reject(new Error('no token today'));
  const engine = scene.engine({ url: server.url, credentials: () => give() });
  await expect(engine.ping()).rejects.toThrow('redis.credentials failed: no token today');
  give = () => 'hunter2';
  const { message } = await until(async () => {
    const error = await failureOf(engine.ping());
    return error.message.includes('{ username, password }') && error;
  });
  expect(message).not.toContain('hunter2');
  give = () => ({ username, password: 'first' });
  await recovered(engine);
});
