import { RedisNode } from '../support/redis-node.js';
import { Replicated, Sentinels, Sharded } from '../support/topologies.js';
import { VendorProxy } from '../support/vendor-proxy.js';
import { sleep, until } from '../support/wait.js';
import { recovered, scenario } from './scene.js';

const NOT_CONFIRMED = 'could not be confirmed to be still the primary';
const enter = (engine, key, wait = 20_000) => engine.withLock(key, async () => 'in', { wait });

const FAULTS = {
  frozen: (_, replica) => replica.server.signal('SIGSTOP'),
  lagging: (primary, replica) =>
    primary.peerProxy.delay(1000, ({ sent }) => sent.includes(`\n${replica.peerPort}\r`)),
};
for (const [title, begin] of Object.entries(FAULTS)) {
  scenario(
    `one ${title} replica of two pauses locks for under 5 s, and counts again later`,
    async (scene) => {
      const topology = await scene.own(Replicated.start({ replicas: 2, proxied: true }));
      const [primary, faulty, healthy] = topology.nodes;
      const engine = await scene.connected(topology.redis);
      const lock = await engine.acquire('held', { lease: 7500 });
      begin(primary, faulty);
      const startedAt = performance.now();
      await enter(engine, 'k');
      expect(performance.now() - startedAt).toBeLessThan(5000);

      // Past the first lease of the hold, and with no second pause, also for a new process.
      const newcomer = scene.engine(topology.redis);
      while (performance.now() - startedAt < 8000) {
        await engine.withLock('k', async () => expect(await healthy.client.exists('lock:{k}')).toBe(1), {
          wait: 0,
        });
        await sleep(100);
      }
      await enter(newcomer, 'k', 5000);
      expect(lock.held).toBe(true);
      await lock.release();
      expect(engine.seen.filter(({ type }) => type.startsWith('store-'))).toEqual([]);

      faulty.server.signal('SIGCONT');
      topology.heal();
      let waitsForBoth = false;
      primary.proxy.onRequest = (text) => (waitsForBoth ||= /\{again\}.*wait\r\n\$1\r\n2\r/s.test(text));
      await until(() => enter(engine, 'again').then(() => sleep(50, waitsForBoth)));
    },
  );
}

scenario('a silent only replica opens the breaker once, and its return closes it once', async (scene) => {
  const topology = await scene.own(Replicated.start({ replicas: 1 }));
  const engine = await scene.connected(topology.redis);
  const changes = () => engine.seen.map(({ type }) => type).filter((type) => type.startsWith('store-'));
  const load = scene.load([engine], ['a', 'b'], { wait: 500 });
  await load.advances();
  topology.nodes[1].server.signal('SIGSTOP');
  await until(() => changes().length > 0);
  // Longer than a replica is waited for when another confirms. Reads are answered all the while.
  for (let round = 0; round < 30; round++) await engine.registry.readRecord('r').then(() => sleep(100));
  expect(changes()).toEqual(['store-down']);
  topology.nodes[1].server.signal('SIGCONT');
  await load.advances();
  expect([(await load.stop()).violations, changes()]).toEqual([[], ['store-down', 'store-up']]);
});

scenario('a first replica that is loading its copy pauses nothing', async (scene) => {
  const { redis, nodes } = await scene.own(Replicated.start());
  const [primary] = nodes;
  await primary.client.eval("for i = 1, 3000 do redis.call('SET', 'app:' .. i, i) end", 0);
  const engine = await scene.connected(redis);
  const slowly = ['--key-load-delay', '20000', '--replicaof', '127.0.0.1', String(primary.port)];
  await scene.own(RedisNode.start({}, () => slowly));
  const loading = async () => /state=online,offset=0,/.test((await primary.info()).slave0);
  await until(loading);
  const engines = [engine, scene.engine(redis)];
  for (let round = 0; round < 25; round++) {
    for (const each of engines) await enter(each, 'k', 0);
    await sleep(100);
  }
  expect(await loading()).toBe(true);
});

describe('a primary that has lost its replicas', () => {
  /** `cutOff` takes the majority away, and gives the function that brings it back. */
  async function expectMajorityNeeded(scene, redis, key, cutOff: () => Promise<() => void>) {
    const engine = await scene.connected(redis);
    await enter(engine, key);
    const reunite = await cutOff();
    await expect(enter(engine, key, 6000)).rejects.toMatchObject({ code: 'LOCK_UNAVAILABLE' });
    await expect(enter(scene.engine(redis), key, 3000)).rejects.toMatchObject({ code: 'LOCK_UNAVAILABLE' });
    reunite();
    await recovered(engine);
    await expect(enter(engine, key)).resolves.toBe('in');
    return engine;
  }

  const freeze = (servers) => {
    for (const server of servers) server.signal('SIGSTOP');
    return () => servers.forEach((server) => server.signal('SIGCONT'));
  };

  scenario('grants only while a majority of the Sentinels names it', async (scene) => {
    const { redis, nodes, sentinels } = await scene.own(Sentinels.start({ downAfter: 60_000 }));
    const engine = await expectMajorityNeeded(scene, redis, 'k', async () => {
      await Promise.all(nodes.slice(1).map(({ server }) => server.kill()));
      return freeze(sentinels.slice(1));
    });
    expect(engine.seen.find(({ type }) => type === 'store-down').error.message).toContain(NOT_CONFIRMED);
  });

  scenario('needs a majority of the listed Sentinels if they do not tell of each other', async (scene) => {
    const { redis, nodes, sentinels } = await scene.own(Sentinels.start({ downAfter: 60_000 }));
    const user = ['watcher', 'on', '>secret', '&*', '+sentinel|get-master-addr-by-name', '+subscribe'];
    for (const { client } of sentinels) await client.acl('SETUSER', ...user);
    const restricted = { ...redis, sentinelUsername: 'watcher', sentinelPassword: 'secret' };
    await expectMajorityNeeded(scene, restricted, 'k', async () => {
      await Promise.all(nodes.slice(1).map(({ server }) => server.kill()));
      return freeze(sentinels.slice(1));
    });
  });

  scenario('needs that majority too if one replica is cut off with it', async (scene) => {
    const { redis, nodes, sentinels } = await scene.own(Sentinels.start({ downAfter: 60_000 }));
    await expectMajorityNeeded(scene, redis, 'k', async () => {
      await nodes[1].server.kill();
      return freeze(sentinels.slice(1));
    });
  });

  scenario("grants only while a majority of the Cluster's primaries names it", async (scene) => {
    const cluster = await scene.own(Sharded.start({ replicas: 1, downAfter: 60_000 }));
    const { primary, replicas } = await cluster.shardOf(await cluster.slotOf('lock:{k}'));
    await expectMajorityNeeded(scene, cluster.redis, 'k', async () => {
      await replicas[0].server.kill();
      return freeze(
        cluster.nodes.filter((node) => ![primary, ...replicas].includes(node)).map(({ server }) => server),
      );
    });
  });

  scenario(
    'is left once its address leads elsewhere, though the old connections stay open',
    async (scene) => {
      const { nodes } = await scene.own(Replicated.start({ replicas: 1 }));
      const [old, promoted] = nodes;
      const address = await scene.proxy(old.server);
      const engine = await scene.connected(address.url);
      await promoted.client.replicaof('NO', 'ONE');
      await enter(engine, 'alone');
      address.targetPort = promoted.port;
      const isOnPromoted = () => sleep(20).then(() => promoted.client.exists('lock:{k}'));
      // The call that is running at the change of servers rightly loses its lock.
      const lost = (error) => expect(error.code).toBe('LOCK_LOST');
      await until(() => engine.withLock('k', isOnPromoted).catch(lost));
    },
  );
});

for (const behind of [5, 60]) {
  scenario(
    `tokens rise after a failover to a clock that is ${behind} s behind, for a new process too`,
    async (scene) => {
      const { nodes } = await scene.own(Replicated.start({ replicas: 1 }));
      const [old, promoted] = nodes;
      const fast = await scene.own(VendorProxy.start(old.port, { clockAhead: behind }));
      const tokenFrom = async (redis) => {
        const engine = scene.engine(redis);
        const token = await engine.withLock('k', async (lock) => lock.token);
        await engine.close();
        return token;
      };
      const tokens = [await tokenFrom(fast.url)];
      expect(tokens[0]).toBeGreaterThan((Date.now() + 1000) * 1000);
      await until(async () => (await promoted.client.exists('lock:{k}')) === 0);
      await old.server.kill();
      await promoted.client.replicaof('NO', 'ONE');
      for (let round = 0; round < 3; round++) tokens.push(await tokenFrom(promoted.server.url));
      expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
    },
  );
}
