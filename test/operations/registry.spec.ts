import { hostname } from 'node:os';
import { Injectable } from '@nestjs/common';
import { Locked, MemoryLockStore } from 'nestjs-distributed-lock';
import { FaultyStore } from '../../lib/testing/faulty-store.js';
import { useRedis } from '../support/redis-server.js';
import { deferred, until } from '../support/wait.js';
import { useApps } from './app.js';
import { keysOf, useEngines } from './engines.js';

const redis = useRedis();
const boot = useApps();
const start = useEngines();
const onRedis = (options = {}) => start({ redis: redis().url, ...options });
afterEach(() => redis().client.flushall());

@Injectable()
class Orders {
  @Locked('order:<id>', { lease: '20s' })
  async settle(id: number, work: () => Promise<unknown>) {
    await work();
  }
}

it('shows a holder and its waiters, and a forced release aborts the one and wakes the next', async () => {
  const { module, locks } = await boot({ redis: redis().url }, { providers: [Orders] });
  const { locks: operator } = await boot({ redis: redis().url });
  const [inside, gate] = [deferred<{ token: number; signal: AbortSignal }>(), deferred()];
  const call = module.get(Orders).settle(1, () => (inside.resolve(locks.current()), gate.promise));
  const { token, signal } = await inside.promise;
  const other = onRedis();
  const waiters = [1, 2].map(() => other.withLock('order:1', (lock) => lock.token));

  const info = await until(async () =>
    [await operator.inspect('order:1')].find(({ waiting }) => waiting === 2),
  );
  expect(info).toMatchObject({
    key: 'order:1',
    mode: 'exclusive',
    holders: [{ host: hostname(), pid: process.pid, method: 'Orders.settle', token }],
  });
  expect(info.holders[0].age + info.holders[0].remaining).toBe(20_000);

  expect(await operator.forceRelease('order:1', ['someone.else'])).toBe(false);
  expect(await operator.forceRelease('order:1')).toBe(true);
  expect(Math.min(...(await Promise.all(waiters)))).toBeGreaterThan(token);
  await until(() => signal.aborted, 3000);
  gate.resolve();
  await expect(call).rejects.toMatchObject({ code: 'LOCK_LOST', reason: 'removed' });
  expect(await operator.inspect('order:1')).toBeNull();
  expect(await operator.forceRelease('order:1')).toBe(false);
});

it('refuses arguments of the wrong kind', async () => {
  const { registry } = start({ store: new MemoryLockStore() });
  await expect(registry.inspect('')).rejects.toMatchObject({ code: 'LOCK_KEY_INVALID' });
  await expect(registry.forceRelease('k', 'id')).rejects.toMatchObject({ code: 'LOCK_USAGE' });
  await expect(keysOf(registry.list(7))).rejects.toMatchObject({ code: 'LOCK_USAGE' });
});

it('rides out one failure, and reports a release whose reply was lost as done', async () => {
  const store = new FaultyStore(new MemoryLockStore());
  const engine = start({ store });
  await engine.acquire('k');
  store.once('inspect', 'fail');
  expect(await engine.registry.inspect('k')).not.toBeNull();
  store.once('revoke', 'lose-reply');
  expect(await engine.registry.forceRelease('k')).toBe(true);

  store.fault = () => 'fail';
  await expect(engine.registry.inspect('k')).rejects.toMatchObject({ code: 'LOCK_UNAVAILABLE' });
});

describe('list', () => {
  it('takes its prefix as plain text, and leaves out records and other apps', async () => {
    const engine = onRedis();
    await engine.acquire(['a*1', 'a{2}', 'ab', 'a[b]', 'b']);
    await onRedis({ prefix: 'lock:other:' }).acquire('ab');
    await engine.registry.advanceRecord('a', 1, '', 10_000);
    expect(await keysOf(engine.registry.list())).toEqual(['a*1', 'a[b]', 'ab', 'a{2}', 'b']);
    for (const key of ['a*1', 'a{2}', 'a[b]'])
      expect(await keysOf(engine.registry.list(key.slice(0, 2)))).toEqual([key]);
  });

  it('gives each lock once, and only matching ones, from a store that gives too many', async () => {
    const memory = new MemoryLockStore();
    async function* scan() {
      yield* [['a1', 'a2', 'a1'], [], ['b', 'a2', 'a3', 'a-free']];
    }
    const engine = start({ store: { connect: (context) => ({ ...memory.connect(context), scan }) } });
    await engine.acquire(['a1', 'a2', 'a3', 'b']);
    expect(await keysOf(engine.registry.list('a'))).toEqual(['a1', 'a2', 'a3']);
  });

  it('gives the readable locks before it reports one that is not', async () => {
    const engine = onRedis();
    await engine.acquire(['a', 'z']);
    await redis().client.set('lock:{m}', 'of another program');
    const keys = [];
    const listing = async () => {
      for await (const { key } of engine.registry.list()) keys.push(key);
    };
    await expect(listing()).rejects.toThrow('cannot read');
    expect(keys.sort()).toEqual(['a', 'z']);
  });

  it('fails, rather than hangs, when Redis goes silent', async () => {
    const engine = onRedis();
    await engine.ping();
    redis().signal('SIGSTOP');
    const listing = keysOf(engine.registry.list()).finally(() => redis().signal('SIGCONT'));
    await expect(listing).rejects.toMatchObject({ code: 'LOCK_UNAVAILABLE' });
  });
});
