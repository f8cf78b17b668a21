// These tests keep the event loop busy, so they run one at a time.
import { LockEngine, RedlockStore } from 'nestjs-distributed-lock/core';
import { times } from '../../lib/testing/fleet.js';
import { blockEventLoop, until } from '../support/wait.js';
import { Servers } from './setup.js';

describe('RedlockStore in a busy process', () => {
  let servers: Servers;
  let engine: LockEngine;
  const lockCounts = () =>
    Promise.all(servers.all.map(async ({ client }) => (await client.keys('*{k*}')).length));

  beforeAll(async () => {
    servers = await Servers.start(3);
    engine = new LockEngine({
      store: new RedlockStore(servers.urls),
      prefix: servers.prefix,
      lease: '2 min',
      shutdownTimeout: 0,
    });
  });
  afterAll(async () => {
    await engine.close();
    await servers.stop();
  });

  it('frees 20,000 locks that are released at once', async () => {
    const locks = await times(20_000, (index) => engine.acquire(`k${index}`, { wait: '1 min' }));
    await Promise.all(locks.map((lock) => lock.release()));
    await until(async () => String(await lockCounts()) === '0,0,0', 20_000);
  }, 90_000);

  it('frees 10,000 locks on a server that missed their releases', async () => {
    const a = await servers.replica({ lease: '2 min' });
    const locks = await times(10_000, (index) => a.acquire(`k${index}`, { wait: '1 min' }));
    await until(async () => (await lockCounts())[2] === 10_000, 20_000);
    a.links[2].refuse();
    await Promise.all(locks.map((lock) => lock.release()));
    expect((await lockCounts())[2]).toBeGreaterThan(9000);
    a.links[2].heal();
    await until(async () => String(await lockCounts()) === '0,0,0', 20_000);
  }, 90_000);

  it('wins both rounds while the event loop runs in turns of two seconds', async () => {
    await servers.all[2].kill();
    await engine.withLock('first', () => undefined);
    let busy = true;
    const block = () => busy && (blockEventLoop(2100), setImmediate(block));
    const acquiring = engine.acquire('k', { wait: '20s' }).finally(() => (busy = false));
    setImmediate(block);
    const lock = await acquiring;
    expect(await servers.holders('k', [0, 1])).toEqual([1, 1]);
    await lock.release();
  }, 60_000);
});
