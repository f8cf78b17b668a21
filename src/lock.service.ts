import { Inject, Injectable } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { LockEngine } from '../lib/engine/engine.js';
import type { LockEvent } from '../lib/events.js';
import type { LockKey } from '../lib/keys.js';
import type { Lock, LockedFunction, LockInfo } from '../lib/lock.js';
import type { LockOptions, ResumeOptions, RunOnceOptions } from '../lib/terms.js';
import { callerName } from './caller-name.js';
import { LOCK_ENGINE } from './constants.js';
import { eventStream } from './event-stream.js';
import { SharedBetweenBuilds } from './shared-between-builds.js';

/** Takes locks from code. A key names the same lock here and in the decorators. */
@SharedBetweenBuilds('LockService')
@Injectable()
export class LockService {
  /** What happens to the locks and jobs of this process. It completes when the app closes. */
  readonly events$: Observable<LockEvent>;

  constructor(@Inject(LOCK_ENGINE) private readonly engine: LockEngine) {
    this.events$ = eventStream(engine);
  }

  /**
   * Runs `fn` under the lock and gives what it returns. If this resolves, the lock was held throughout.
   *
   * @throws `LockBusyError` when `wait` runs out, and `LockUnavailableError` when the store is down. `fn` did not run.
   * @throws `LockLostError` when `fn` ran, but the lock was lost meanwhile.
   * @example
   * await locks.withLock(`order:${id}`, (lock) => ledger.write(id, lock.token));
   */
  withLock<T>(key: LockKey, fn: LockedFunction<T>, options?: LockOptions): Promise<T> {
    return this.engine.withLock(key, fn, named(options, 'withLock', fn));
  }

  /**
   * Like `withLock`, but together with other readers of the key.
   *
   * @throws The same errors as `withLock`.
   * @example
   * const page = await locks.withReadLock(`product:${id}`, () => cache.read(id));
   */
  withReadLock<T>(
    key: LockKey,
    fn: LockedFunction<T>,
    options?: Omit<LockOptions, 'mode' | 'permits'>,
  ): Promise<T> {
    return this.engine.withLock(key, fn, { ...named(options, 'withReadLock', fn), mode: 'read' });
  }

  /**
   * The same as `withLock`, under the name that pairs with `withReadLock`.
   *
   * @throws The same errors as `withLock`.
   * @example
   * await locks.withWriteLock(`product:${id}`, () => cache.rebuild(id));
   */
  withWriteLock<T>(
    key: LockKey,
    fn: LockedFunction<T>,
    options?: Omit<LockOptions, 'mode' | 'permits'>,
  ): Promise<T> {
    return this.engine.withLock(key, fn, { ...named(options, 'withWriteLock', fn), mode: 'exclusive' });
  }

  /**
   * Gives a lock that you must release, best with `await using`. Calls re-enter it only inside `lock.run`.
   *
   * @throws `LockBusyError` when `wait` runs out, and `LockUnavailableError` when the store is down.
   * @example
   * await using lock = await locks.acquire('report');
   */
  acquire(key: LockKey, options?: LockOptions): Promise<Lock> {
    return this.engine.acquire(key, named(options, 'acquire'));
  }

  /**
   * Like `acquire`, but gives `null` when the lock is busy, and by default does not wait.
   *
   * @throws `LockUnavailableError` when the store is down.
   * @example
   * await using lock = await locks.tryAcquire('report');
   * if (lock) await buildReport();
   */
  tryAcquire(key: LockKey, options?: LockOptions): Promise<Lock | null> {
    return this.engine.tryAcquire(key, named(options, 'tryAcquire'));
  }

  /**
   * Runs `fn` under the lock, unless a call on this key has succeeded within `remember`.
   *
   * @throws `LockDuplicateError` when one has, and otherwise the same errors as `withLock`.
   * @example
   * await locks.runOnce(`welcome:${user.id}`, () => mailer.welcome(user), { remember: '7d' });
   */
  runOnce<T>(key: string, fn: LockedFunction<T>, options?: RunOnceOptions<'throw'>): Promise<T>;
  /** Runs `fn` under the lock. Gives `undefined` instead if a call on this key has succeeded within `remember`. */
  runOnce<T>(key: string, fn: LockedFunction<T>, options: RunOnceOptions<'skip'>): Promise<T | undefined>;
  /** Runs `fn` under the lock. Calls `onDuplicate` instead if a call on this key has succeeded within `remember`. */
  runOnce<T, D>(
    key: string,
    fn: LockedFunction<T>,
    options: RunOnceOptions<() => D | PromiseLike<D>>,
  ): Promise<T | D>;
  runOnce(key: string, fn: LockedFunction<unknown>, options?: RunOnceOptions): Promise<unknown> {
    return this.engine.runOnce(key, fn, named(options, 'runOnce', fn) as RunOnceOptions<'throw'>);
  }

  /**
   * Takes over a lock with the ticket that `lock.handOff` gave, in any process. You must release it.
   *
   * @throws `LockLostError` when the ticket has been used, has expired, or its lock was released by force.
   * @throws `LockUsageError` when the text is not a ticket.
   * @example
   * await using lock = await locks.resume(job.data.ticket);
   */
  resume(ticket: string, options?: ResumeOptions): Promise<Lock> {
    return this.engine.resume(ticket, named(options, 'resume'));
  }

  /**
   * Keeps the exclusive locks that `fn` takes until it has settled. Put it around an explicit transaction, so that
   * they last until the commit.
   *
   * @throws `LockLostError` when `fn` has succeeded, but one of the locks was lost meanwhile.
   * @example
   * await locks.deferRelease(() => prisma.$transaction((tx) => stock.deduct(tx, sku)));
   */
  deferRelease<T>(fn: () => T | PromiseLike<T>): Promise<T> {
    return this.engine.deferRelease(fn);
  }

  /**
   * The innermost lock of this call chain, also inside a decorated method.
   *
   * @example
   * const token = locks.current()?.token;
   */
  current(): Lock | undefined {
    return this.engine.current();
  }

  /**
   * Runs `fn` outside the current lock context, so that its calls wait instead of re-entering.
   *
   * @example
   * locks.detached(() => void this.recount(sku).catch(report));
   */
  detached<T>(fn: () => T): T {
    return this.engine.detached(fn);
  }

  /** Who holds a lock and how many wait for it, in all processes, or `null` when it is free. */
  inspect(key: string): Promise<LockInfo | null> {
    return this.engine.registry.inspect(key);
  }

  /** The held locks whose keys start with `prefix`, in no order. */
  list(prefix?: string): AsyncIterable<LockInfo> {
    return this.engine.registry.list(prefix);
  }

  /**
   * Takes a lock from its holders, aborts their signals and lets the next waiter in. Gives whether it was held.
   * With `holderIds`, from `inspect`, it spares whoever has taken the lock since.
   */
  forceRelease(key: string, holderIds?: readonly string[]): Promise<boolean> {
    return this.engine.registry.forceRelease(key, holderIds);
  }
}

/** Names a call that has no `name` after the code that made it, for logs, metrics and `inspect`. */
function named<T extends { name?: string }>(
  options: T | undefined,
  entry: keyof LockService,
  fn?: unknown,
): T {
  // Options that are no object go to the engine as they are, which refuses them.
  if (
    options !== undefined &&
    (typeof options !== 'object' || options === null || options.name !== undefined)
  )
    return options;
  // eslint-disable-next-line @typescript-eslint/unbound-method -- it only marks a place in the stack
  return { ...options, name: callerName(LockService.prototype[entry], fn) } as T;
}
