// What depends on how a server behaves inside, and so is checked on each version.
import { Replicated, Sharded } from '../support/topologies.js';
import { sleep, until } from '../support/wait.js';
import { failureOf, queued, type Scene } from './scene.js';

/**
 * Uses locks in a slot that is half moved: one whose key has gone to the new node, two whose keys have not, and a
 * new one. Each is first waited for only then, which is when its stored form has to change.
 */
export async function expectMigration(scene: Scene, program?: string) {
  const cluster = await scene.own(Sharded.start({ downAfter: 15_000, program }));
  // The hash tag puts every key in one slot, so that batches have keys on both sides.
  const options = { prefix: '{one}:', lease: 2000 };
  const [holder, rival] = await Promise.all([1, 2].map(() => scene.connected(cluster.redis, options)));
  const slot = await cluster.slotOf('{one}');
  const { primary: source } = await cluster.shardOf(slot);
  const target = cluster.nodes.find((node) => node !== source);
  const old = ['a', 'b', 'c'];
  const keys = [...old, 'new'];
  const locks = await Promise.all(old.map((key) => holder.acquire(key)));

  await cluster.moveSlot(slot, target, async () => {
    locks.push(await holder.acquire('new'));
    expect([await source.client.dbsize(), await target.client.dbsize()]).toEqual([2, 2]);
    const refusals = await Promise.all(keys.map((key) => failureOf(rival.acquire(key, { wait: 2200 }))));
    expect(refusals.map(({ code }) => code)).toEqual(keys.map(() => 'LOCK_BUSY'));
    const next = Promise.all(keys.map((key) => rival.acquire(key)));
    for (const key of keys) await queued(holder, key);
    await Promise.all(locks.splice(0).map((lock) => lock.release()));
    locks.push(...(await next));
  });

  expect(await Promise.all(keys.map((key) => holder.tryAcquire(key)))).toEqual(keys.map(() => null));
  await Promise.all(locks.map((lock) => lock.release()));
  await holder.withLock(keys, async () => expect(await target.client.dbsize()).toBe(4));
  expect([...holder.seen, ...rival.seen].filter(({ type }) => type !== 'busy')).toEqual([]);
}

export async function expectWaitWithoutInfo(scene: Scene, program?: string) {
  const topology = await scene.own(Replicated.start({ replicas: 1, proxied: true, program }));
  const [primary] = topology.nodes;
  await primary.client.acl('SETUSER', 'app', 'on', '>pw', '~*', '&*', '+@all', '-@dangerous');
  const engine = await scene.connected({ ...topology.redis, username: 'app', password: 'pw' });
  await until(async () => {
    await engine.withLock('k', () => sleep(20));
    return [...primary.proxy.connections].some(({ sent }) => sent.includes('wait\r\n$1\r\n1\r\n'));
  });
  topology.isolate(primary);
  await expect(engine.acquire('k', { wait: 0 })).rejects.toThrow('0 of 1 replicas');
}
