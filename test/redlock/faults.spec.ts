import { STORE_TIMEOUT, TOKEN_RANGE } from '../../lib/stores/protocol.js';
import { times } from '../../lib/testing/fleet.js';
import { expectCronOnce } from '../support/cron-once.js';
import { sleep, until } from '../support/wait.js';
import { acquireOf, isRising, messagesAbout, releaseOf, withServers } from './setup.js';
import { createStore } from './store.js';

const HOUR_IN_MICROS = 3600e6;
const isUp = (replica) =>
  replica.ping().then(
    () => true,
    () => false,
  );

describe('RedlockStore with a minority gone', () => {
  const faults = {
    dead: (server) => server.kill(),
    silent: (server) => server.signal('SIGSTOP'),
  };
  for (const [name, fault] of Object.entries(faults)) {
    withServers(
      `does not wait for two ${name} servers of five`,
      async (servers) => {
        const [a, b] = await servers.replicas(2, { lease: '3s' });
        const long = await a.acquire('long');
        await servers.have('long', [1, 1, 1, 1, 1]);
        await Promise.all([servers.all[0], servers.all[3]].map(fault));

        // A round has four steps that would each wait 200 ms for servers that are not known to be absent.
        const start = performance.now();
        for (let round = 0; round < 20; round++) {
          await a.withLock('k', async () => expect(await b.tryAcquire('k')).toBeNull());
          expect((await b.registry.advanceRecord('job', round + 1, 'b', 10_000)).value).toBe('b');
        }
        expect(performance.now() - start).toBeLessThan(20 * 3 * 200);

        await expect(b.acquire('long', { wait: '3.5s' })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
        const listed = [];
        for await (const { key } of b.registry.list()) listed.push(key);
        expect(listed).toEqual(['long']);
        await long.release();
      },
      5,
    );
  }

  withServers(
    'takes in a server that was missing, and then outlives the loss of another',
    async (servers) => {
      const a = await servers.replica({ cutOff: [2], lease: '2s' });
      const b = await servers.replica();
      const lock = await a.acquire('k');
      a.links[2].heal();
      await until(async () => {
        const [{ holders }] = await servers.apply(2, { type: 'inspect', key: 'k' });
        return holders[0]?.age > 1000;
      });
      await servers.all[0].kill();
      await expect(b.acquire('k', { wait: '3s' })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
      await lock.release();
    },
  );

  withServers('shows a holder whose majority includes a server that is out of reach', async (servers) => {
    const [a, b] = [await servers.replica({ cutOff: [2] }), await servers.replica({ cutOff: [0] })];
    const lock = await a.acquire('k');
    expect((await b.registry.inspect('k')).holders).toMatchObject([{ token: lock.token }]);
    expect(await b.tryAcquire('k')).toBeNull();
  });

  withServers('frees a server that missed the release as soon as it is back', async (servers) => {
    const a = await servers.replica();
    a.links[0].delay(20);
    a.links[1].delay(20);
    const lock = await a.acquire('k');
    a.links[2].refuse();
    await lock.release();
    expect(await servers.holders('k')).toEqual([0, 0, 1]);
    a.links[2].heal();
    await servers.have('k', [0, 0, 0]);
  });

  withServers('frees a server whose answer to the acquire was lost', async (servers) => {
    const a = await servers.replica();
    await a.withLock('first', () => undefined);
    const lost = a.links[2].loseReply(/\{k\}/).then(() => a.links[2].refuse());
    const lock = await a.acquire('k');
    await lost;
    await lock.release();
    expect(await servers.holders('k')).toEqual([0, 0, 1]);
    a.links[2].heal();
    await servers.have('k', [0, 0, 0]);
  });

  withServers('frees it also when the app is idle and hears no hint of its return', async (servers) => {
    const a = await servers.replica();
    a.links[0].delay(20);
    a.links[1].delay(20);
    const lock = await a.acquire('k');
    await servers.have('k', [1, 1, 1]);
    a.links[2].refuse();
    await lock.release();
    a.links[2].heal();
    a.links[2].silence(({ isSubscriber }) => isSubscriber);
    await servers.have('k', [0, 0, 0]);
  });
});

describe.each([3, 2])('RedlockStore with %i of 3 servers up', (alive) => {
  withServers('runs each tick of a job once', async ({ all, urls }) => {
    await Promise.all(all.slice(alive).map((server) => server.kill()));
    await expectCronOnce(() => createStore({ urls }));
  });
});

describe('RedlockStore with a majority gone', () => {
  for (const fault of ['refuse', 'silence']) {
    withServers(`rejects on time, undoes its grant and recovers (${fault})`, async (servers) => {
      const a = await servers.replica();
      for (const link of a.links.slice(1)) link[fault]();
      const start = performance.now();
      await expect(a.acquire('k', { wait: 300 })).rejects.toMatchObject({ code: 'LOCK_UNAVAILABLE' });
      expect(performance.now() - start).toBeLessThan(300 + STORE_TIMEOUT + 500);
      expect(await isUp(a)).toBe(false);

      // What the silent links held up now arrives, and is granted late.
      for (const link of a.links) link.heal();
      await until(() => isUp(a));
      await servers.have('k', [0, 0, 0]);
      expect(await a.withLock('k', () => 'ran')).toBe('ran');
    });
  }

  withServers('tells a holder in the minority before the majority lets another in', async (servers) => {
    const [a, b] = await servers.replicas(2, { lease: '1s' });
    const first = await a.acquire('k');
    const { signal } = first;
    for (const link of a.links.slice(1)) link.silence();
    const second = await b.acquire('k');
    expect(signal.aborted).toBe(true);
    expect(second.token).toBeGreaterThan(first.token);
  });

  withServers('takes missing votes for a failure, not for a loss', async (servers) => {
    const [a] = await servers.replicas(1, { lease: '6s' });
    const failures = [];
    a.events.subscribe((event) => event.type === 'renewal-failed' && failures.push(event));
    const lock = await a.acquire('k');
    await servers.have('k', [1, 1, 1]);
    a.links[0].refuse();
    await servers.all[1].client.flushall();
    await until(() => failures.length > 0);
    expect(lock.held).toBe(true);
    a.links[0].heal();
    await servers.have('k', [1, 1, 1]);
    await lock.release();
  });
});

describe('RedlockStore on other kinds of servers', () => {
  withServers('fails no call while all of them have only just started', async (servers) => {
    await Promise.all(servers.all.map((server) => server.restart()));
    const a = await servers.replica();
    const results = await Promise.all([
      a.withLock('k', () => 'ran', { wait: 0 }),
      a.runOnce('once', () => 'recorded', { wait: 0 }),
    ]);
    expect(results).toEqual(['ran', 'recorded']);
    expect((await a.registry.advanceRecord('job', 1, 'a', 60_000)).value).toBe('a');
  });

  withServers('keeps its locks when they evict every key that has a TTL', async (servers) => {
    const clients = servers.all.map(({ client }) => client);
    for (const client of clients)
      await client.config('SET', 'maxmemory', '4mb', 'maxmemory-policy', 'volatile-lru');
    const [a, b] = await servers.replicas(2);
    const lock = await a.acquire('k');
    await servers.have('k', [1, 1, 1]);
    for (const client of clients) {
      await times(1000, (index) => client.set(`cache:${index}`, 'x'.repeat(10_000), 'EX', 600));
      expect(await client.info('stats')).toMatch(/evicted_keys:[1-9]/);
    }
    expect(await b.tryAcquire('k')).toBeNull();
    await lock.release();
    expect((await b.acquire('k')).token).toBeGreaterThan(lock.token);
  });
});

describe('RedlockStore when servers lose their data', () => {
  withServers('keeps a hold while each server in turn restarts empty', async (servers) => {
    const [a, b] = await servers.replicas(2);
    const lock = await a.acquire('k');
    let entered = false;
    const waiter = b.withLock('k', ({ token }) => ((entered = true), token), { wait: Infinity });
    for (const [index, server] of servers.all.entries()) {
      await servers.have('k', [1, 1, 1]);
      await server.restart();
      // A grant that the server itself made has a token of its own. One that was put back has the holder's.
      await until(async () => {
        const [{ holders }] = await servers.apply(index, { type: 'inspect', key: 'k' });
        return holders[0]?.token > lock.token && holders[0].remaining > STORE_TIMEOUT;
      }, 15_000);
    }
    expect([lock.held, entered]).toEqual([true, false]);
    await lock.release();
    expect(await waiter).toBeGreaterThan(lock.token);
  });

  withServers('lets nobody in when a restart takes a bare majority away', async (servers) => {
    const a = await servers.replica({ cutOff: [2] });
    const b = await servers.replica();
    const lock = await a.acquire('k');
    const waiter = b.acquire('k', { wait: '5s' });
    await servers.all[1].restart();
    await expect(waiter).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    await lock.release().catch((error) => expect(error.code).toBe('LOCK_LOST'));
    await b.withLock('k', ({ token }) => expect(token).toBeGreaterThan(lock.token));
  });

  withServers('keeps out a process that first connects just after that restart', async (servers) => {
    // The promise is for 2 s, which a busy machine can use up before the holder is let back. Such a run is repeated.
    for (const key of ['k1', 'k2', 'k3']) {
      const a = await servers.replica({ cutOff: [2] });
      await a.acquire(key);
      a.links[1].refuse();
      await servers.all[1].kill();
      const restartedAt = Date.now();
      await servers.all[1].resume();
      const b = await servers.replica();
      const attempt = b.tryAcquire(key);
      await until(() => messagesAbout(key, b.links)[1] > 0);
      a.links[1].heal();
      const lock = await attempt;
      if (!lock) return;
      // A token is the time of its grant, in microseconds.
      expect(lock.token / 1000 - restartedAt).toBeGreaterThanOrEqual(2000);
    }
    throw new Error('The new process got the lock each time.');
  });

  withServers('reports the loss when a majority has lost the grant', async (servers) => {
    const a = await servers.replica();
    const lock = await a.acquire('k');
    await servers.have('k', [1, 1, 1]);
    await Promise.all(servers.all.slice(1).map(({ client }) => client.flushall()));
    await expect(lock.release()).rejects.toMatchObject({ code: 'LOCK_LOST' });
  });

  withServers('does not bring back a grant that was released by force', async (servers) => {
    const a = await servers.replica({ cutOff: [2] });
    const b = await servers.replica();
    a.links.forEach((link) => link.silence((connection) => connection.isSubscriber));
    const lock = await a.acquire('k');
    expect(await b.registry.forceRelease('k')).toBe(true);
    a.links[2].heal();
    await sleep(1000);
    await expect(lock.release()).rejects.toMatchObject({ code: 'LOCK_LOST' });
  });
});

describe('RedlockStore tokens', () => {
  /** From now on the server gives out tokens for `key` as if its clock were `hours` ahead. */
  const runAhead = (servers, index, key = 'k', hours = 1) =>
    servers.apply(
      index,
      acquireOf(key, 'x.1', { floor: Date.now() * 1000 + hours * HOUR_IN_MICROS }),
      releaseOf(key, 'x.1'),
    );

  withServers('rise across different majorities when one server is an hour ahead', async (servers) => {
    const replicas = await Promise.all([0, 1, 2].map((index) => servers.replica({ cutOff: [index] })));
    await runAhead(servers, 0);
    const tokens = [];
    for (const index of [0, 1, 0, 2, 1, 0, 2, 0])
      await replicas[index].withLock('k', ({ token }) => tokens.push(token));
    expect(tokens[1] - tokens[0]).toBeGreaterThan(HOUR_IN_MICROS / 2);
    expect(isRising(tokens)).toBe(true);
  });

  withServers('rise past all that a holder that crashed may have handed on locally', async (servers) => {
    const a = await servers.replica({ cutOff: [2], lease: '1s' });
    const b = await servers.replica({ cutOff: [0] });
    await runAhead(servers, 0);
    const { token } = await a.acquire('k');
    for (const link of a.links) link.refuse();
    expect(token).toBeGreaterThan(Date.now() * 1000 + HOUR_IN_MICROS / 2);
    expect((await b.acquire('k')).token).toBeGreaterThan(token + TOKEN_RANGE);
  });

  // The holder gets all three servers, so it tells none of them which token it chose. Its crash leaves only the grants.
  for (const ahead of [[0], [0, 1]]) {
    withServers(`rise past a holder that took one round, with servers ${ahead} ahead`, async (servers) => {
      for (const missing of [0, 1, 2]) {
        const key = `k${missing}`;
        const [a, b] = [await servers.replica(), await servers.replica({ cutOff: [missing] })];
        for (const link of a.links) link.delay(50);
        for (const index of ahead) await runAhead(servers, index, key, index + 1);
        const { token } = await a.acquire(key);
        expect(messagesAbout(key, a.links)).toEqual([1, 1, 1]);
        for (const link of a.links) link.refuse();
        expect(token > Date.now() * 1000 + HOUR_IN_MICROS / 2).toBe(ahead.length > 1);

        // Like an expiry, but at once.
        await until(() => b.registry.forceRelease(key));
        expect((await b.acquire(key)).token).toBeGreaterThan(token + TOKEN_RANGE);
      }
    });
  }
});
