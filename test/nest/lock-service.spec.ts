import { LockBusyError, Locked, LockKeyError, LockLostError, LockUsageError } from 'nestjs-distributed-lock';
import { of } from 'rxjs';
import { failureOf, Room, useApps } from './app.js';

const { provide } = useApps();

class Stock {
  @Locked('<key>', { wait: 0 })
  async one(key) {
    return 'ran';
  }

  @Locked('<keys[]>')
  async many(keys) {
    return 'ran';
  }
}

let locks;
let service;
beforeEach(async () => ({ locks, service } = await provide(Stock)));

it('names a call after the method that made it, unless it has a name', async () => {
  const holder = async () => (await locks.inspect('k')).holders[0].method;
  class Settlements {
    settle(options?) {
      return locks.withLock('k', holder, options);
    }

    async close() {
      const lock = await locks.tryAcquire('k');
      return holder().finally(() => lock.release());
    }
  }
  const settlements = new Settlements();
  const { prepareStackTrace, stackTraceLimit } = Error;
  expect(await settlements.settle()).toBe('Settlements.settle');
  expect(await settlements.settle({ wait: 0 })).toBe('Settlements.settle');
  expect(await settlements.settle({ name: 'nightly' })).toBe('nightly');
  expect(await settlements.close()).toBe('Settlements.close');
  expect(await Promise.resolve().then(() => locks.withReadLock('k', () => holder()))).toMatch(
    /^lock-service\.spec\.ts$/,
  );
  expect([Error.prepareStackTrace, Error.stackTraceLimit]).toEqual([prepareStackTrace, stackTraceLimit]);
});

describe('withLock', () => {
  it('gives what the function returns, and hands it the current lock', async () => {
    let given;
    const result = await locks.withLock(['b', 'a'], (lock) => {
      given = lock;
      return [lock.keys, lock.held, lock.signal.aborted, lock === locks.current()];
    });
    expect(result).toEqual([['a', 'b'], true, false, true]);
    expect([given.held, locks.current()]).toEqual([false, undefined]);
  });

  it.each([
    ['withLock', undefined, 1],
    ['withWriteLock', { fair: true }, 1],
    ['withReadLock', undefined, 4],
    ['withLock', { mode: 'read' }, 4],
    ['withLock', { permits: 2 }, 2],
  ])('%s with %j lets %i of four in at once', async (method, options, most) => {
    const room = new Room();
    await Promise.all([1, 2, 3, 4].map(() => locks[method]('k', () => room.visit(), options)));
    expect(room.most).toBe(most);
  });

  it("rejects with the signal's reason when the wait is cancelled", async () => {
    await locks.acquire('k');
    const controller = new AbortController();
    const reason = new Error('the client left');
    const call = locks.withLock('k', () => 'ran', { signal: controller.signal });
    controller.abort(reason);
    await expect(call).rejects.toBe(reason);
  });

  it('rejects misuse rather than throwing, and holds nothing after', async () => {
    await expect(locks.withLock(undefined, () => 1)).rejects.toThrow(LockKeyError);
    await expect(locks.withLock('k', { wait: 1 }, () => 1)).rejects.toThrow(/key, a function, then options/);
    await expect(locks.withLock('k', () => 1, { ttl: 5 })).rejects.toThrow(/no option 'ttl'/);
    await expect(locks.withLock('k', () => of(1))).rejects.toThrow(LockUsageError);
    expect(await locks.inspect('k')).toBeNull();
  });
});

describe('a handle', () => {
  it('is released by await using, also when the block throws', async () => {
    const work = async () => {
      await using lock = await locks.acquire('k');
      throw new Error(`held: ${lock.held}`);
    };
    await expect(work()).rejects.toThrow('held: true');
    expect(await locks.inspect('k')).toBeNull();
  });

  it('makes await using throw if the lock was lost', async () => {
    const work = async () => {
      await using lock = await locks.acquire('k');
      await locks.forceRelease(lock.keys[0]);
    };
    await expect(work()).rejects.toThrow(LockLostError);
  });

  it('is null from tryAcquire when busy, and a second release leaves the next holder alone', async () => {
    const first = await locks.tryAcquire('k');
    expect(await locks.tryAcquire('k')).toBeNull();
    await first.release();
    await using second = await locks.tryAcquire('k');
    await first.release();
    expect((await locks.inspect('k')).holders).toMatchObject([{ token: second.token }]);
    expect(second.token).toBeGreaterThan(first.token);
  });

  it('is re-entered only inside run, and not from detached work', async () => {
    await using lock = await locks.acquire('k');
    await expect(service.one('k')).rejects.toThrow(LockBusyError);
    await expect(lock.run(() => service.one('k'))).resolves.toBe('ran');
    await expect(lock.run(() => locks.detached(() => service.one('k')))).rejects.toThrow(LockBusyError);
  });

  it('has its token raised by a nested call on more keys', async () => {
    await using lock = await locks.acquire('a');
    const before = lock.token;
    const nested = await lock.run(() => locks.withLock(['a', 'b'], ({ token }) => token));
    expect(nested).toBeGreaterThan(before);
    expect(lock.token).toBe(nested);
  });
});

describe('limits', () => {
  it('a key may be 1 KiB, counted in bytes', async () => {
    expect([await service.one('x'.repeat(1024)), await service.one('é'.repeat(512))]).toEqual(['ran', 'ran']);
    for (const key of ['x'.repeat(1025), 'é'.repeat(513)]) {
      await expect(service.one(key)).rejects.toThrow('at most 1024 bytes');
      await expect(service.many(['a', key])).rejects.toThrow(LockKeyError);
      await expect(locks.acquire(key)).rejects.toThrow(LockKeyError);
    }
  });

  it('a call may lock 1,000 keys, not counting repeats', async () => {
    const keys = Array.from({ length: 1000 }, (_, index) => `k${index}`);
    expect(await service.many([...keys, ...keys])).toBe('ran');
    await expect(service.many([...keys, 'more'])).rejects.toThrow('at most 1000 keys');
    await expect(locks.acquire([...keys, 'more'])).rejects.toThrow('at most 1000 keys');
  });

  it('100,000 calls may wait, and all get their turn', async () => {
    const lock = await locks.acquire('k');
    let ran = 0;
    const options = { wait: Infinity };
    const waiting = Array.from({ length: 100_000 }, () => locks.withLock('k', () => ran++, options));
    const refusal = await failureOf(service.one('other'));
    expect(refusal).toMatchObject({ code: 'LOCK_UNAVAILABLE', reason: 'overload' });
    await lock.release();
    await Promise.all(waiting);
    expect([ran, await service.one('other')]).toEqual([100_000, 'ran']);
  }, 60_000);
});
