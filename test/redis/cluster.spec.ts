import { Cluster } from 'ioredis';
import { Cluster as Cluster5 } from 'ioredis5';
import { Sharded } from '../support/topologies.js';
import { until } from '../support/wait.js';
import { expectMigration } from './version-checks.js';
import { failureOf, scenario, subscribers } from './scene.js';

const NAMES = Array.from({ length: 30 }, (_, index) => `k${index}`);

function enginesOn(scene, { seeds, natMap }, options?) {
  return Promise.all(
    [Cluster, Cluster5].map((Client) =>
      scene.connected(new Client(seeds, { natMap, lazyConnect: true }), options),
    ),
  );
}

/** A key on each shard, with its slot and its nodes. */
async function keysOf(cluster: Sharded) {
  const byPrimary = new Map();
  for (const key of NAMES) {
    const slot = await cluster.slotOf(`lock:{${key}}`);
    const shard = await cluster.shardOf(slot);
    byPrimary.set(shard.primary, { key, slot, ...shard });
  }
  return [...byPrimary.values()];
}

scenario(
  'a multi-key lock spans shards, list finds all of it, and each app has one subscription',
  async (scene) => {
    const cluster = await scene.own(Sharded.start({ downAfter: 15_000 }));
    const engine = await scene.connected({
      cluster: cluster.seeds.map(({ host, port }) => `${host}:${port}`).join(', '),
    });
    await engine.acquire(NAMES);
    const listed = [];
    for await (const { key } of engine.registry.list()) listed.push(key);
    expect(listed.sort()).toEqual([...NAMES].sort());
    for (const { client } of cluster.nodes) expect(await client.dbsize()).toBeGreaterThan(0);
    expect((await Promise.all(cluster.nodes.map(subscribers))).sort()).toEqual([0, 0, 1]);
  },
);

scenario('the URL of any one node is used as the Cluster, from the first call on', async (scene) => {
  const cluster = await scene.own(Sharded.start({ replicas: 1, downAfter: 15_000 }));
  const other = await scene.connected(cluster.redis);
  for (const { client } of cluster.nodes)
    await client.acl('SETUSER', 'app', 'on', '>pw', '~*', '&*', '+@all', '-info');
  const [primary, replica] = [cluster.nodes[0], cluster.nodes.at(-1)].map(({ server }) => server.url);
  for (const url of [primary, replica, primary.replace('//', '//app:pw@')]) {
    const engine = scene.engine(url);
    await engine.withLock(
      NAMES,
      async () => {
        expect(await Promise.all(NAMES.map((key) => other.tryAcquire(key)))).toEqual(NAMES.map(() => null));
      },
      { wait: 0 },
    );
    expect(engine.seen).toEqual([]);
  }
});

scenario('a lock in a slot that is half moved can be waited for, renewed and passed on', (scene) =>
  expectMigration(scene),
);

scenario('resharding under load is invisible', async (scene) => {
  const cluster = await scene.own(Sharded.start({ replicas: 1, downAfter: 15_000 }));
  const shards = await keysOf(cluster);
  const engines = await enginesOn(scene, cluster);
  const load = scene.load(
    engines,
    shards.map(({ key }) => key),
  );
  for (const step of [1, 2]) {
    for (const [index, { slot }] of shards.entries()) {
      await cluster.moveSlot(slot, shards[(index + step) % 3].primary, () => load.advances());
    }
    await cluster.settled();
  }
  await load.advances();
  expect(await load.stop()).toEqual({ errors: [], violations: [] });
  expect(engines.flatMap(({ seen }) => seen)).toEqual([]);
});

scenario(
  'holds and calls outlast a planned failover and the death of a primary, under load',
  async (scene) => {
    const cluster = await scene.own(Sharded.start({ replicas: 1 }));
    const shards = await keysOf(cluster);
    const [holder, rival] = await enginesOn(scene, cluster, { wait: '30s' });
    const keys = shards.map(({ key }) => key);
    const held = NAMES.filter((key) => !keys.includes(key));
    const lock = await holder.acquire(held);
    const load = scene.load([holder, rival], keys);
    await load.advances();
    await cluster.failover(shards[0].slot);
    await load.advances();
    await shards[1].primary.server.kill();
    await load.advances();
    expect(await Promise.all(held.map((key) => rival.tryAcquire(key)))).toEqual(held.map(() => null));
    await lock.release();
    expect(await load.stop()).toEqual({ errors: [], violations: [] });
  },
);

scenario('a hold that the promoted replica never got is put back, and reported lost', async (scene) => {
  const cluster = await scene.own(Sharded.start({ replicas: 1, proxied: true }));
  const [{ key, primary, replicas }] = await keysOf(cluster);
  const [holder, rival] = await enginesOn(scene, cluster, { replicas: 0, wait: '30s' });
  cluster.isolate(primary);
  const lock = await holder.acquire(key);
  let entered = false;
  const next = rival.acquire(key).then(() => (entered = true));
  await until(() => lock.signal.aborted, 30_000);
  await until(async () => entered || (await rival.registry.inspect(key).catch(() => null))?.waiting > 0);
  expect([entered, await replicas[0].client.exists(`lock:{${key}}`)]).toEqual([false, 1]);
  await failureOf(lock.release());
  await next;
});

scenario('a silent shard does not delay the others, nor a process that boots meanwhile', async (scene) => {
  const cluster = await scene.own(Sharded.start({ proxied: true, downAfter: 15_000 }));
  const shards = await keysOf(cluster);
  const dead = shards.find(({ primary }) => primary === cluster.nodes[0]);
  const { key } = shards.find((shard) => shard !== dead);
  const engine = await scene.connected(cluster.redis);
  dead.primary.proxy.silence();
  const order = [];
  await Promise.all([
    engine.acquire(dead.key, { wait: 0 }).catch(({ code }) => order.push(code)),
    engine.withLock(key, async () => order.push('running')),
    scene.engine(cluster.redis).withLock(key, async () => order.push('booting')),
  ]);
  expect([order.slice(0, 2).sort(), order[2]]).toEqual([['booting', 'running'], 'LOCK_UNAVAILABLE']);
  await expect(engine.acquire(dead.key, { wait: 2500 })).rejects.toMatchObject({ code: 'LOCK_UNAVAILABLE' });
  await engine.ping();
  expect(engine.seen.filter(({ type }) => type === 'store-down')).toEqual([]);
  cluster.heal();
  await expect(engine.withLock(dead.key, async () => 'in')).resolves.toBe('in');
});

scenario('a shard that restarts empty gets its holds back before it grants again', async (scene) => {
  const cluster = await scene.own(Sharded.start({ proxied: true, downAfter: 15_000 }));
  const [{ key, primary }] = await keysOf(cluster);
  const [holder, rival] = await enginesOn(scene, cluster, { wait: '30s' });
  const lock = await holder.acquire(key);
  const [{ id }] = (await holder.registry.inspect(key)).holders;
  let entered = false;
  const next = rival.acquire(key).then(() => (entered = true));
  await primary.server.restart();
  // The holder is slow to come back, by less than the grace.
  primary.proxy.delay(300, ({ sent }) => sent.includes(id));
  await until(() => lock.signal.aborted, 30_000);
  await until(async () => entered || (await rival.registry.inspect(key).catch(() => null))?.waiting > 0);
  expect(entered).toBe(false);
  await failureOf(lock.release());
  await next;
});

scenario('a Cluster that is down at boot is found when it returns', async (scene) => {
  const cluster = await scene.own(Sharded.start({ proxied: true, downAfter: 15_000 }));
  for (const { proxy } of cluster.nodes) proxy.refuse();
  const engine = scene.engine(cluster.redis);
  await expect(engine.ping()).rejects.toMatchObject({ code: 'LOCK_UNAVAILABLE' });
  const call = engine.withLock('k', async () => 'in');
  cluster.heal();
  await expect(call).resolves.toBe('in');
});
