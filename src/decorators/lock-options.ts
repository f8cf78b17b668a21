import type { Observable, ObservedValueOf } from 'rxjs';
import type { Duration } from '../../lib/duration.js';
import type { LockOptions } from '../../lib/terms.js';

/* eslint-disable @typescript-eslint/no-explicit-any -- outside a decorator's place, the method is not known */

/** A method that can take a lock. Taking one is asynchronous, so it returns a promise or an Observable. */
export type LockableMethod = (...args: any[]) => PromiseLike<unknown> | Observable<unknown>;

/** A decorator for a method that can take a lock. The compiler infers `Method` and `This` from where it is written. */
export type LockDecorator<Method extends LockableMethod = LockableMethod, This = any> = (
  target: This | object,
  key: string | symbol,
  descriptor?: { value?: Method },
) => void;

/** Gets the method's arguments and `this`. What it returns is the call's result. */
export type Fallback<Method extends LockableMethod = LockableMethod, This = any> = (
  this: This,
  ...args: Parameters<Method>
) => FallbackResult<ReturnType<Method>>;

/** What may stand in for a method's result. For an Observable that includes one value, or nothing. */
export type FallbackResult<Result> =
  Result extends Observable<unknown>
    ? Result | ObservedValueOf<Result> | void | PromiseLike<Result | ObservedValueOf<Result> | void>
    : Awaited<Result> | PromiseLike<Awaited<Result>>;

/** What a call does when its body cannot run. `'skip'` fits only a method that may give nothing. */
export type Alternative<Method extends LockableMethod = LockableMethod, This = any> =
  'throw' | (undefined extends FallbackResult<ReturnType<Method>> ? 'skip' : never) | Fallback<Method, This>;

/** Options of `@Locked`, `@ReadLock` and `@WriteLock`. */
export interface LockedOptions<Method extends LockableMethod = LockableMethod, This = any> extends Omit<
  LockOptions,
  'mode' | 'permits' | 'signal'
> {
  /** What to do when `wait` runs out. `'skip'` gives `undefined`. Default: `'throw'`. */
  onBusy?: Alternative<Method, This>;
  /** What to do when the store is down. `'run'` goes ahead without the lock, and logs it. Default: `'throw'`. */
  onUnavailable?: Alternative<Method, This> | 'run';
}

/** Options of `@Semaphore`. */
export interface SemaphoreOptions<
  Method extends LockableMethod = LockableMethod,
  This = any,
> extends LockedOptions<Method, This> {
  /** At most this many holders at once. A function gets the method's arguments and `this`, at each call. */
  permits: number | ((this: This, ...args: Parameters<Method>) => number);
}

/** Options of `@RunOnce`. */
export interface RunOnceDecoratorOptions<
  Method extends LockableMethod = LockableMethod,
  This = any,
> extends LockedOptions<Method, This> {
  /** How long after a success further calls on the key count as duplicates. Default: 24 hours. */
  remember?: Duration;
  /** What a duplicate does instead of running. `'skip'` gives `undefined`. Default: `'throw'`. */
  onDuplicate?: Alternative<Method, This>;
}
