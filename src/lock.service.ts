import { Inject, Injectable } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { LockEngine } from '../lib/engine/engine.js';
import type { LockEvent } from '../lib/events.js';
import type { LockKey } from '../lib/keys.js';
import type { Lock, LockedFunction, LockInfo } from '../lib/lock.js';
import type { LockOptions } from '../lib/terms.js';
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

  /** Runs `fn` under the lock and gives what it returns. If this resolves, the lock was held throughout. */
  withLock<T>(key: LockKey, fn: LockedFunction<T>, options?: LockOptions): Promise<T> {
    return this.engine.withLock(key, fn, options);
  }

  /** `withLock`, shared with other readers. */
  withReadLock<T>(
    key: LockKey,
    fn: LockedFunction<T>,
    options?: Omit<LockOptions, 'mode' | 'permits'>,
  ): Promise<T> {
    return this.engine.withLock(key, fn, { ...options, mode: 'read' });
  }

  /** `withLock`, under the name that pairs with `withReadLock`. */
  withWriteLock<T>(
    key: LockKey,
    fn: LockedFunction<T>,
    options?: Omit<LockOptions, 'mode' | 'permits'>,
  ): Promise<T> {
    return this.engine.withLock(key, fn, options && { ...options, mode: 'exclusive' });
  }

  /** Gives a lock that you must release, best with `await using`. Calls re-enter it only inside `lock.run`. */
  acquire(key: LockKey, options?: LockOptions): Promise<Lock> {
    return this.engine.acquire(key, options);
  }

  /** Like `acquire`, but gives `null` when the lock is busy, and by default does not wait. */
  tryAcquire(key: LockKey, options?: LockOptions): Promise<Lock | null> {
    return this.engine.tryAcquire(key, options);
  }

  /** The innermost lock of this call chain. */
  current(): Lock | undefined {
    return this.engine.current();
  }

  /** Runs `fn` as a stranger to the locks held around it: its calls wait for them instead of re-entering. */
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
