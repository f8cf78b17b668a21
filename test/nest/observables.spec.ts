import { LockBusyError, Locked, LockKeyError, LockLostError, LockUsageError } from 'nestjs-distributed-lock';
import {
  concat,
  defer,
  finalize,
  lastValueFrom,
  Observable,
  of,
  range,
  retry,
  Subject,
  take,
  tap,
  toArray,
} from 'rxjs';
import { until } from '../support/wait.js';
import { useApps } from './app.js';

const { provide } = useApps();
const all = (stream) => lastValueFrom(stream.pipe(toArray()));

const Async = () => (target, key, descriptor) => {
  const inner = descriptor.value;
  descriptor.value = async function (...args) {
    return inner.apply(this, args);
  };
};

class Feed {
  calls = 0;

  @Locked('feed:<id>')
  watch(id, source): Observable<unknown> {
    this.calls++;
    return source;
  }

  @Locked('feed:<id>')
  @Async()
  wrapped(id, source): Observable<unknown> {
    return source;
  }

  @Locked('feed:<id>', { wait: 0 })
  impatient(id): Observable<unknown> {
    return of('ran');
  }

  @Locked('feed:<id>', { wait: 0, onBusy: 'skip' })
  skipping(id): Observable<unknown> {
    return of('ran');
  }

  @Locked('feed:<id>', { wait: 0, onBusy: (id, answer) => answer })
  fallingBack(id, answer, source = of('ran')): Observable<unknown> {
    return source;
  }

  @Locked('feed:<id>')
  undeclared(id, source) {
    return source;
  }

  @Locked('feed:<id>')
  async promised(id, source): Promise<Observable<unknown>> {
    return source;
  }
}

/** Subscribes to a locked stream whose source the test drives. */
async function watching(method = 'watch') {
  const { service, locks } = await provide(Feed);
  const source = new Subject();
  const seen = [];
  const subscription = service[method](1, source).subscribe({
    next: (value) => seen.push(value),
    error: (error) => seen.push(error),
    complete: () => seen.push('complete'),
  });
  await until(() => source.observed);
  return { locks, source, seen, subscription, held: async () => (await locks.inspect('feed:1')) !== null };
}

it('does nothing until subscribed, and takes the lock anew for each subscription', async () => {
  const { service, locks } = await provide(Feed);
  const stream = service.watch(
    1,
    defer(() => of(locks.current().token)),
  );
  expect([await locks.inspect('feed:1'), service.calls]).toEqual([null, 0]);
  const [first, second] = await all(concat(stream, stream));
  expect(second).toBeGreaterThan(first);
});

it.each(['watch', 'wrapped'])('holds the lock until the source completes (%s)', async (method) => {
  const { source, seen, held } = await watching(method);
  source.next('a');
  expect(await held()).toBe(true);
  source.complete();
  await until(() => seen.length === 2);
  expect([seen, await held()]).toEqual([['a', 'complete'], false]);
});

it("passes on the source's error, and frees the lock", async () => {
  const { source, seen, held } = await watching();
  const thrown = new Error('broken');
  source.error(thrown);
  await until(() => seen.length === 1);
  expect(seen[0]).toBe(thrown);
  expect(await held()).toBe(false);
});

it('stops the source on unsubscribe, and then frees the lock', async () => {
  const { source, subscription, held } = await watching();
  subscription.unsubscribe();
  expect(source.observed).toBe(false);
  await until(async () => !(await held()));
});

it('stops a synchronous source when the subscriber has had enough', async () => {
  const { service } = await provide(Feed);
  let made = 0;
  const stopped = jest.fn();
  const source = range(0, 100_000).pipe(
    tap(() => made++),
    finalize(stopped),
  );
  expect(await all(service.watch(1, source).pipe(take(2)))).toEqual([0, 1]);
  expect([made, stopped.mock.calls.length]).toEqual([2, 1]);
});

it('gives up its place when unsubscribed while waiting', async () => {
  const { service, locks } = await provide(Feed);
  const lock = await locks.acquire('feed:1');
  service.watch(1, of('a')).subscribe().unsubscribe();
  await lock.release();
  await locks.withLock('feed:1', () => expect(service.calls).toBe(0));
});

it('stops a silent source as soon as the lock is lost', async () => {
  const { locks, source, seen } = await watching();
  await locks.forceRelease('feed:1');
  await until(() => seen.length === 1);
  expect(seen[0]).toBeInstanceOf(LockLostError);
  expect(source.observed).toBe(false);
});

it('lets the source re-enter the lock, but not the subscriber', async () => {
  const { service, locks } = await provide(Feed);
  let around = 'unset';
  const stream = service.watch(1, service.impatient(1)).pipe(tap(() => (around = locks.current())));
  expect([await all(stream), around]).toEqual([['ran'], undefined]);
});

it('reports a bad key and a busy lock through the stream', async () => {
  const { service, locks } = await provide(Feed);
  await locks.acquire('feed:1');
  await expect(all(service.impatient(null))).rejects.toThrow(LockKeyError);
  await expect(all(service.impatient(1).pipe(retry(1)))).rejects.toThrow(LockBusyError);
});

it('answers a busy lock with nothing, or with what the fallback gives', async () => {
  const { service, locks } = await provide(Feed);
  await locks.acquire('feed:1');
  expect(await all(service.skipping(1))).toEqual([]);
  for (const answer of ['a', Promise.resolve('a'), of('a'), Promise.resolve(of('a'))]) {
    expect(await all(service.fallingBack(1, answer))).toEqual(['a']);
  }
  await expect(all(service.fallingBack(2, 'a', service.impatient(1)))).rejects.toThrow(LockBusyError);
});

it.each(['undeclared', 'promised'])('refuses an Observable that the signature hides (%s)', async (method) => {
  const { service } = await provide(Feed);
  const work = jest.fn(() => of(1));
  const call = service[method](1, defer(work));
  await expect(call).rejects.toThrow(LockUsageError);
  await expect(call).rejects.toThrow(/returned an Observable/);
  expect(work).not.toHaveBeenCalled();
});
