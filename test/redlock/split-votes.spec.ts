import { times } from '../../lib/testing/fleet.js';
import { sleep, until } from '../support/wait.js';
import { acquireOf, isRising, messagesAbout, releaseOf, type Servers, withServers } from './setup.js';

/** Three replicas that are each close to one server, so that asking at once gets them one server each. */
async function rivals(servers: Servers, options = {}) {
  const replicas = await servers.replicas(3, options);
  replicas.forEach(({ links }, own) => links.forEach((link, index) => link.delay(index === own ? 0 : 8)));
  return replicas;
}

describe('RedlockStore on split votes', () => {
  for (const alive of [3, 2]) {
    const start = async (servers: Servers, options = {}) => {
      const replicas = await rivals(servers, options);
      if (alive === 2) await servers.all[2].kill();
      return replicas;
    };

    withServers(`serves every waiter, one at a time, with ${alive} servers up`, async (servers) => {
      const tokens = [];
      let counter = 0;
      const increment = async ({ token }) => {
        tokens.push(token);
        const read = counter;
        await sleep(1);
        counter = read + 1;
      };
      const replicas = await start(servers);
      for (let round = 0; round < 10; round++)
        await Promise.all(replicas.map((replica) => replica.withLock('k', increment)));
      expect([counter, isRising(tokens)]).toEqual([30, true]);
    });

    withServers(`lets exactly one of three single tries in, with ${alive} servers up`, async (servers) => {
      const replicas = await start(servers);
      for (let round = 0; round < 10; round++) {
        const locks = await Promise.all(replicas.map((replica) => replica.tryAcquire(`k${round}`)));
        expect(locks.filter(Boolean)).toHaveLength(1);
      }
    });

    withServers(
      `gives each version of a record exactly one winner, with ${alive} servers up`,
      async (servers) => {
        const replicas = await start(servers);
        for (let version = 1; version <= 10; version++) {
          const seen = await Promise.all(
            replicas.map(({ registry }, index) =>
              registry.advanceRecord('job', version, `r${index}`, 60_000),
            ),
          );
          expect(new Set(seen.map((record) => `${record.version} ${record.value}`)).size).toBe(1);
          expect(seen.filter(({ value }, index) => value === `r${index}`)).toHaveLength(1);
        }
      },
    );

    withServers(`untangles queues that disagree on the order, with ${alive} servers up`, async (servers) => {
      const [holder] = await servers.replicas(1);
      const replicas = await start(servers);
      const lock = await holder.acquire('k');
      const waiters = replicas.map((replica) => replica.withLock('k', () => sleep(5), { wait: '5s' }));
      await until(async () => (await holder.registry.inspect('k')).waiting === 3);
      await lock.release();
      await Promise.all(waiters);
    });

    withServers(`lets writers past endless readers, with ${alive} servers up`, async (servers) => {
      const replicas = await start(servers);
      let [done, readers, reads] = [false, 0, 0];
      const read = async (index) => {
        readers++;
        await sleep(20 + 7 * index);
        readers--;
        reads++;
      };
      const reading = times(6, async (index) => {
        while (!done)
          await replicas[index % 3].withLock('k', () => read(index), { mode: 'read', wait: '30s' });
      });
      await until(() => reads > 6);
      const write = async () => {
        await sleep(10);
        return readers;
      };
      const seen = await Promise.all(replicas.map((replica) => replica.withLock('k', write))).finally(
        () => (done = true),
      );
      await reading;
      expect(seen).toEqual([0, 0, 0]);
    });
  }

  withServers('serves two distant waiters that each get one of the 2 servers up', async (servers) => {
    const replicas = await servers.replicas(2);
    await servers.all[2].kill();
    replicas.forEach(({ links }, own) => links[1 - own].delay(170));
    const tokens = [];
    await Promise.all(
      replicas.map((replica) => replica.withLock('k', ({ token }) => tokens.push(token), { wait: '30s' })),
    );
    expect([tokens.length, isRising(tokens)]).toEqual([2, true]);
  });

  withServers('does not end a single try for one slow split, but does for a lasting one', async (servers) => {
    const a = await servers.replica({ cutOff: [2] });
    await servers.apply(0, acquireOf('k', 'x.1'), acquireOf('lasting', 'x.2'));
    a.links[1].delay(170);
    const attempt = a.tryAcquire('k');
    await until(() => messagesAbout('k', a.links)[0] > 1);
    await servers.apply(0, releaseOf('k', 'x.1'));
    expect(await attempt).not.toBeNull();

    a.links[1].heal();
    a.links[1].delay(50);
    expect(await a.tryAcquire('lasting')).toBeNull();
  });

  withServers('gives back a minority grant, also one that arrives after the refusal', async (servers) => {
    const a = await servers.replica();
    for (const index of [0, 1]) await servers.apply(index, acquireOf('k', 'x.1'));
    expect(await a.tryAcquire('k')).toBeNull();
    expect(await servers.holders('k')).toEqual([1, 1, 0]);

    const calls = async () =>
      /cmdstat_evalsha:calls=(\d+)/.exec(await servers.all[2].client.info('commandstats'))[1];
    const before = await calls();
    a.links[2].silence();
    expect(await a.tryAcquire('k')).toBeNull();
    a.links[2].heal();
    await until(async () => (await calls()) !== before);
    await servers.have('k', [1, 1, 0], 1000);
  });

  withServers('wins past a server that a stranger has, and takes it once that is free', async (servers) => {
    const a = await servers.replica();
    await servers.apply(0, acquireOf('k', 'x.1'));
    expect(await a.registry.inspect('k')).toBeNull();
    const lock = await a.acquire('k', { wait: 0 });
    expect((await a.registry.inspect('k')).holders.map(({ token }) => token)).toEqual([lock.token]);
    await servers.apply(0, releaseOf('k', 'x.1'));
    await servers.have('k', [1, 1, 1]);
  });

  withServers('does not let a minority that a failed writer left count as its win', async (servers) => {
    const [a, b] = [await servers.replica({ cutOff: [0] }), await servers.replica({ cutOff: [2] })];
    await servers.apply(0, { type: 'advance', key: 'job', version: 1, value: 'b', ttl: 60_000 });
    expect((await a.registry.advanceRecord('job', 1, 'a', 60_000)).value).toBe('a');
    expect((await b.registry.advanceRecord('job', 1, 'b', 60_000)).value).toBe('a');
  });

  withServers('lists each lock once, whichever majority has it', async (servers) => {
    const keys = [];
    for (const index of [0, 1, 2]) {
      const own = Array.from({ length: 400 }, (_, number) => `${index}:${number}`);
      await (await servers.replica({ cutOff: [index] })).acquire(own);
      keys.push(...own);
    }
    const listed = [];
    for await (const { key } of (await servers.replica()).registry.list()) listed.push(key);
    expect(listed.sort()).toEqual(keys.sort());
  });
});
