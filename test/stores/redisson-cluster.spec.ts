import { LockEngine, RedissonLockStore } from 'nestjs-distributed-lock/core';
import { Room } from '../../lib/testing/fleet.js';
import { Sharded } from '../support/topologies.js';
import { sleep, until } from '../support/wait.js';
import { Jvm } from './redisson/jvm.js';

let cluster: Sharded;
let jvm: Jvm;
let engines: LockEngine[];

beforeAll(async () => {
  cluster = await Sharded.start({ replicas: 1, downAfter: 15_000 });
  jvm = await Jvm.start('cluster', `redis://127.0.0.1:${cluster.seeds[0].port}`, 30_000);
  const options = {
    store: new RedissonLockStore(cluster.redis),
    prefix: '{app}:',
    lease: '5 min',
    shutdownTimeout: 0,
  };
  engines = [new LockEngine(options), new LockEngine(options)];
}, 90_000);

afterAll(async () => {
  await Promise.all([jvm?.stop(), ...(engines ?? []).map((engine) => engine.close())]);
  await cluster?.stop();
});

describe('RedissonLockStore on a Cluster with replicas', () => {
  it.each(['order:1', '{tag}:1'])(
    'shares %s with a JVM, and wakes it on the sharded channel',
    async (name) => {
      const [engine] = engines;
      const lock = await engine.acquire(name);
      const waiter = jvm.call('tryLock', name, 120_000);
      await until(async () => {
        const channels = await Promise.all(cluster.nodes.map(({ client }) => client.pubsub('SHARDCHANNELS')));
        return channels.flat().some((channel) => channel.includes(name));
      });
      await sleep(100);
      await lock.release();
      expect(await waiter).toBe('true');

      expect(await engine.tryAcquire(name)).toBeNull();
      const next = engine.withLock(name, ({ token }) => token);
      await jvm.call('unlock', name);
      expect(await next).toBeGreaterThan(lock.token);
    },
  );

  it('keeps its own state in the slot of the name, and refuses a name that has no tag for it', async () => {
    const names = ['a{b', '{a{b}c}', 'a}{b}', '{x}', 'x'];
    await engines[0].withLock(names, async () => {
      for (const name of names) expect(await engines[1].tryAcquire(name)).toBeNull();
    });
    const outcomes = await Promise.allSettled(
      ['a}b', '{}{x}', '{x}'].map((name) => engines[0].acquire(name)),
    );
    const refused = { reason: { message: expect.stringMatching(/only if it has a hash tag/) } };
    expect(outcomes).toMatchObject([refused, refused, { status: 'fulfilled' }]);
  });

  it('goes on, one holder at a time, while the slot moves', async () => {
    const room = new Room();
    let [done, visits] = [false, 0];
    const loops = Promise.all(
      [...engines, ...engines].map(async (engine) => {
        while (!done) await engine.withLock('moving', () => room.visit(() => sleep(2))).then(() => visits++);
      }),
    );
    loops.catch(() => (done = true));
    const slot = await cluster.slotOf('moving');
    for (const node of cluster.nodes.slice(0, 3)) {
      await cluster.moveSlot(slot, node, () => sleep(200));
      const before = visits;
      await until(() => done || visits > before + 10);
    }
    done = true;
    await loops;
    expect(room.most).toBe(1);
  });
});
