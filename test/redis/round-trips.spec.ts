import fc from 'fast-check';
import { RedisLockStore } from 'nestjs-distributed-lock/core';
import { Replicated } from '../support/topologies.js';
import { sleep, until } from '../support/wait.js';
import { queued, scenario, subscribers } from './scene.js';

/** An engine whose connections are open, and the packets that it sends about the key `k`. Each is a round trip. */
async function watched(scene, server) {
  const proxy = await scene.proxy(server);
  const engine = await scene.connected(proxy.url);
  await engine.withLock('warm', async () => undefined);
  const packets: string[] = [];
  proxy.onRequest = (text) => text.includes('lock:{k}') && packets.push(text);
  return { proxy, engine, packets };
}

async function serverWith(scene, replicas: number) {
  return (await scene.own(Replicated.start({ replicas }))).nodes[0].server;
}

const shapeOf = (packet: string) => packet.match(/(?<=\n)(evalsha|wait)(?=\r)/g).join(' ');

for (const [replicas, expected] of [
  [0, ['evalsha', 'evalsha']],
  [1, ['evalsha wait', 'evalsha']],
] as const) {
  scenario(`an uncontended call with ${replicas} replicas takes two round trips`, async (scene) => {
    const { engine, packets } = await watched(scene, await serverWith(scene, replicas));
    await engine.withLock('k', async () => expect(packets).toHaveLength(1));
    expect(packets.map(shapeOf)).toEqual(expected);
  });
}

scenario(
  "from one process's body to the next one's takes one round trip: the release and its hint",
  async (scene) => {
    const server = await serverWith(scene, 0);
    const [holder, waiter] = [await watched(scene, server), await watched(scene, server)];
    await until(async () => (await subscribers(server)) === 2);
    const lock = await holder.engine.acquire('k');
    const next = waiter.engine.acquire('k');
    await queued(holder.engine, 'k');
    // Nothing that the waiter sends from now on gets through.
    waiter.proxy.silence(({ isSubscriber }) => !isSubscriber);
    holder.packets.length = 0;
    await lock.release();
    expect((await next).token).toBeGreaterThan(lock.token);
    expect(holder.packets).toHaveLength(1);
  },
);

scenario(
  'with a replica it takes two, and the next one enters only when the replica has its grant',
  async (scene) => {
    const topology = await scene.own(Replicated.start({ replicas: 1, proxied: true }));
    const [primary, replica] = topology.nodes;
    const [holder, waiter] = [await watched(scene, primary.server), await watched(scene, primary.server)];
    await until(async () => (await subscribers(primary)) === 2);
    primary.peerProxy.delay(20);
    const counts = [];
    for (let round = 0; round < 3; round++) {
      const lock = await holder.engine.acquire('k');
      const next = waiter.engine.withLock('k', async ({ token }) => {
        counts.push(holder.packets.length + waiter.packets.length);
        expect(shapeOf(waiter.packets.at(-1))).toBe('evalsha wait');
        const stored = await replica.client.get('lock:{k}').catch(() => replica.client.hvals('lock:{k}'));
        expect(String(stored)).toContain(String(token));
      });
      await queued(holder.engine, 'k');
      holder.packets.length = waiter.packets.length = 0;
      await Promise.all([lock.release(), next]);
    }
    // A waiter also asks from time to time of its own accord, which may fall into one of the rounds.
    expect(Math.min(...counts)).toBe(2);
  },
);

scenario('a hand-off and its resumption count only once the replica has them', async (scene) => {
  const topology = await scene.own(Replicated.start({ replicas: 1 }));
  const { engine, packets } = await watched(scene, topology.nodes[0].server);
  await engine.resume(await (await engine.acquire('k')).handOff({ ttl: '1 min' }));
  expect(packets.map(shapeOf)).toEqual(['evalsha wait', 'evalsha wait', 'evalsha wait']);
});

scenario(
  'operations on one key keep their order across connections, however they are batched',
  async (scene) => {
    const topology = await scene.own(Replicated.start({ replicas: 1, proxied: true }));
    const listener = { wake() {}, revoked() {}, resumed() {}, reset() {} };
    const connection = new RedisLockStore(topology.redis).connect({ prefix: 'lock:', client: 'c', listener });
    scene.defer(() => connection.close());
    await connection.ping();
    // Grants wait for the replica, and whatever takes the main connection is late.
    topology.nodes[0].peerProxy.delay(5);
    topology.nodes[0].proxy.delay(3, ({ sent }) => sent.includes('{ping-0}'));
    let run = 0;

    const breaks = fc.array(fc.constantFrom('none', 'batch', 'pause'), { minLength: 12, maxLength: 12 });
    await fc.assert(
      fc.asyncProperty(breaks, async (gaps) => {
        const key = `k${run++}`;
        const operations = ['c.1', 'c.2', 'c.3'].flatMap((id) => {
          const terms = { key, id, lease: 10_000, label: '' };
          return [
            { type: 'acquire', ...terms, permits: 1, callers: 0, floor: 0 },
            { type: 'renew', ...terms, permits: 5, token: 1, restore: false },
            { type: 'inspect', key },
            { type: 'release', key, id, token: 1, keep: 0, bar: 0 },
          ] as const;
        });
        const outcomes = [];
        for (let start = 0, end = 1; start < operations.length; end++) {
          if (gaps[end] === 'none') continue;
          const first = start;
          connection.execute(
            operations.slice(first, end),
            (index, outcome) => (outcomes[first + index] = outcome),
          );
          if (gaps[end] === 'pause') await sleep(1);
          start = end;
        }
        await until(() => Object.keys(outcomes).length === operations.length);
        for (let at = 0; at < outcomes.length; at += 4) {
          const { token } = outcomes[at];
          expect(outcomes.slice(at, at + 4)).toMatchObject([
            { granted: true },
            token,
            { holders: [{ permits: 5 }] },
            token,
          ]);
        }
      }),
      { numRuns: 30, seed: 17 },
    );
  },
);
