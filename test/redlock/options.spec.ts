import { inspect } from 'node:util';
import { Redis } from 'ioredis';
import { LockEngine, RedlockStore } from 'nestjs-distributed-lock/core';
import { FaultProxy } from '../support/fault-proxy.js';
import { until } from '../support/wait.js';
import { withServers } from './setup.js';

// Nothing connects to these: a store only keeps its settings until an engine uses it.
const [A, B, C] = [1, 2, 3].map((port) => `redis://:secret@127.0.0.1:${port}`);

describe('the servers of a RedlockStore', () => {
  it.each([[[]], [[A, B]], [A], [undefined]])('must be three or more, unlike %j', (servers) => {
    expect(() => new RedlockStore(servers)).toThrow(/at least 3 independent Redis servers/);
  });

  it.each([
    ['the same URL', A],
    ['another database', ' REDIS://127.0.0.1:1/2 '],
    ['options', { host: '127.0.0.1', port: 1 }],
    ['a client', new Redis(A, { lazyConnect: true })],
  ])('must not name one twice, as %s', (_, twin) => {
    expect(() => new RedlockStore([A, B, twin])).toThrow(/servers 1 and 3 are the same Redis/);
  });

  it('must each be set, and are named by their place', () => {
    expect(() => new RedlockStore([A, undefined, C])).toThrow(/server 2.*names no server/);
  });

  it('keep their passwords out of a logged store', () => {
    expect(inspect(new RedlockStore([A, B, C]), { depth: 10 })).not.toContain('secret');
  });

  withServers(
    'must not be one server under two names',
    async (servers) => {
      const alias = await FaultProxy.start(servers.all[0].port);
      const engine = new LockEngine({
        store: new RedlockStore([servers.urls[0], alias.url].concat(servers.urls[1])),
        shutdownTimeout: 0,
      });
      try {
        await servers.all[1].kill();
        await expect(engine.acquire('k')).rejects.toThrow(/servers 1 and 2 are the same Redis/);
        await expect(engine.ping()).rejects.toThrow(/are the same Redis/);
      } finally {
        await engine.close();
        await alias.stop();
      }
    },
    2,
  );

  withServers('are left empty, as is the store, after many keys', async (servers) => {
    const [a, b] = await servers.replicas(2);
    await Promise.all(
      Array.from({ length: 300 }, (_, index) =>
        Promise.all([
          a.withLock(`k${index}`, () => b.tryAcquire(`k${index}`)),
          b.withLock(`k${index}`, () => 1),
        ]),
      ),
    );
    for (const { client } of servers.all) await until(async () => (await client.dbsize()) === 0);
    for (const replica of [a, b])
      await until(() => replica.services.keys.transport.connection().requests.byId.size === 0);
  });

  withServers('are named in a warning if a setting keeps one from voting', async (servers) => {
    const warn = jest.spyOn(jest.requireActual('node:process'), 'emitWarning').mockImplementation();
    await servers.all[1].client.config('SET', 'maxmemory', '1gb', 'maxmemory-policy', 'allkeys-lru');
    const a = await servers.replica();
    for (const key of ['a', 'b']) await a.acquire(key);
    await until(() => warn.mock.calls.length > 0);
    expect(warn.mock.calls).toEqual([[expect.stringMatching(/server 2: .*evict/), 'RedlockWarning']]);
    expect(await servers.holders('a', [0, 2])).toEqual([1, 1]);
    warn.mockRestore();
  });

  withServers('cannot give semaphores or fair locks', async (servers) => {
    const a = await servers.replica();
    await expect(a.acquire('k', { permits: 2 })).rejects.toThrow(/RedlockStore has no semaphores/);
    await expect(a.acquire('k', { fair: true })).rejects.toThrow(/RedlockStore has no fair locks/);
  });

  withServers('cannot hand a lock off, and leave it with its holder', async (servers) => {
    const lock = await (await servers.replica()).acquire('k');
    await expect(lock.handOff({ ttl: '1 min' })).rejects.toThrow(/RedlockStore cannot hand a lock off/);
    expect(lock.held).toBe(true);
  });
});
