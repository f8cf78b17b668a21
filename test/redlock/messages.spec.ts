import { WAITER_TTL } from '../../lib/stores/protocol.js';
import { sleep, until } from '../support/wait.js';
import { messagesAbout, type Servers, withServers } from './setup.js';

/** A replica that is equally far from every server, and so far that a busy machine does not make one seem slow. */
async function distantReplica(servers: Servers, options = {}) {
  const replica = await servers.replica(options);
  await replica.withLock('first', () => undefined);
  for (const link of replica.links) link.delay(80);
  return replica;
}

const nothing = () => undefined;

describe('what RedlockStore sends to each server', () => {
  for (const count of [3, 4, 5]) {
    withServers(
      `is an acquire and a release for a free lock, with ${count} servers`,
      async (servers) => {
        const a = await distantReplica(servers);
        const lock = await a.acquire('k');
        expect(messagesAbout('k', a.links)).toEqual(Array(count).fill(1));
        const { holders } = await (await servers.replica()).registry.inspect('k');
        expect(holders).toMatchObject([{ token: lock.token }]);
        expect(holders[0].remaining).toBeGreaterThan(20_000);
        await lock.release();
        expect(messagesAbout('k', a.links)).toEqual(Array(count).fill(2));
      },
      count,
    );
  }

  withServers('has one more round, to record the token, while a server is down', async (servers) => {
    const a = await distantReplica(servers, { cutOff: [2] });
    await a.withLock('k', nothing);
    expect(messagesAbout('k', a.links)).toEqual([3, 3, 0]);
  });

  withServers('does not wait for a server that is much slower, until it has caught up', async (servers) => {
    const a = await distantReplica(servers);
    a.links[2].silence();
    await a.withLock('slow', nothing);
    expect(messagesAbout('slow', a.links).slice(0, 2)).toEqual([3, 3]);

    a.links[2].heal();
    a.links[2].delay(80);
    let calls = 0;
    await until(async () => {
      const key = `k${++calls}`;
      await a.withLock(key, nothing);
      return String(messagesAbout(key, a.links)) === '2,2,2';
    });
  });

  withServers('is one read and one write for the mark of runOnce', async (servers) => {
    const a = await distantReplica(servers);
    expect(await a.runOnce('k', () => 'ran')).toBe('ran');
    expect(messagesAbout('once:k', a.links)).toEqual([2, 2, 2]);

    await servers.all[0].kill();
    const b = await servers.replica();
    await expect(b.runOnce('k', () => 'ran')).rejects.toMatchObject({ code: 'LOCK_DUPLICATE' });
  });

  withServers('is nearly nothing for an idle waiter, which still enters at once', async (servers) => {
    const [a, b] = await servers.replicas(2);
    const lock = await a.acquire('k');
    await servers.have('k', [1, 1, 1]);
    const waiter = b.acquire('k', { wait: Infinity });
    await until(async () => {
      const [before] = messagesAbout('k', b.links);
      await sleep(WAITER_TTL + 500);
      return messagesAbout('k', b.links)[0] === before;
    }, 15_000);
    await lock.release();
    // It would ask by itself only four seconds later.
    expect(await Promise.race([waiter, sleep(2000)])).toMatchObject({ held: true });
  });
});
