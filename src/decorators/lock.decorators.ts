import { defer, type Observable } from 'rxjs';
import { LockUsageError } from '../../lib/errors.js';
import { checkOptionNames, parseChoice } from '../../lib/option-checks.js';
import { DEFAULT_TERMS, type LockOptions, resolveTerms } from '../../lib/terms.js';
import { compileKey, type KeySpec, nameOfKey } from '../keys/key-resolver.js';
import { naming } from '../lock.interceptor.js';
import type { LockedMethod, Method } from '../locked-method.js';
import { interceptorOf, register } from './binding.js';
import { type DecoratedMethod, describeMethod, wrapMethod } from './wrap-method.js';

/* eslint-disable @typescript-eslint/no-explicit-any -- a decorator cannot know the arguments of its method */
/** Gets the method's arguments and `this`. What it returns is the call's result. */
export type Fallback = (this: any, ...args: any[]) => unknown;
type Lockable = (...args: any[]) => PromiseLike<unknown> | Observable<unknown>;
/* eslint-enable @typescript-eslint/no-explicit-any */

/** Fits methods that return a promise or an Observable, since taking a lock is asynchronous. */
export type LockDecorator = <T extends Lockable>(
  target: object,
  key: string | symbol,
  descriptor?: TypedPropertyDescriptor<T>,
) => void;

/** Options of `@Locked`, `@ReadLock` and `@WriteLock`. */
export interface LockedOptions extends Omit<LockOptions, 'mode' | 'permits' | 'signal'> {
  /** What to do when `wait` runs out. `'skip'` gives `undefined`. Default: `'throw'`. */
  onBusy?: 'throw' | 'skip' | Fallback;
  /** What to do when the store is down. `'run'` goes ahead without the lock, and logs it. Default: `'throw'`. */
  onUnavailable?: 'throw' | 'skip' | 'run' | Fallback;
}

/** Options of `@Semaphore`. */
export interface SemaphoreOptions extends LockedOptions {
  /** At most this many holders at once. */
  permits: number;
}

const OPTION_NAMES = 'wait lease maxHold minHold permits fair reentrant name onBusy onUnavailable'.split(' ');
const SYNCHRONOUS_TYPES: unknown[] = [String, Number, Boolean, BigInt, Symbol, Array, Date];

/**
 * Runs the method under an exclusive lock, across all processes.
 *
 * @param key A template such as `'stock:<skuId>'`, an array of them, or a function of the method's arguments.
 */
export function Locked(key: KeySpec, options: LockedOptions = {}): LockDecorator {
  return lockDecorator('@Locked', key, options);
}

/** `@Locked`, under the name that pairs with `@ReadLock`. */
export function WriteLock(key: KeySpec, options: LockedOptions = {}): LockDecorator {
  return lockDecorator('@WriteLock', key, options);
}

/** Runs the method together with other readers of the key, but never with a writer. */
export function ReadLock(key: KeySpec, options: LockedOptions = {}): LockDecorator {
  return lockDecorator('@ReadLock', key, options);
}

/** Lets at most `permits` calls run at once, across all processes. */
export function Semaphore(key: KeySpec, options: SemaphoreOptions): LockDecorator {
  return lockDecorator('@Semaphore', key, options);
}

function lockDecorator(
  decorator: string,
  key: KeySpec,
  options: Partial<SemaphoreOptions> = {},
): LockDecorator {
  return (target, property, descriptor) => {
    const decorated = describeMethod(target, property, descriptor);
    const method = naming(decorated.title, () => define(decorator, key, options, decorated));
    register(target, method);
    const streams = 'subscribe' in (decorated.returnType?.prototype ?? {});
    wrapMethod(
      descriptor as PropertyDescriptor,
      decorated,
      streams ? streamWrapper(method) : promiseWrapper(method),
    );
  };
}

function define(
  decorator: string,
  key: KeySpec,
  given: Partial<SemaphoreOptions>,
  { title, inner, original, returnType }: DecoratedMethod,
): LockedMethod {
  if (original.constructor.name.endsWith('GeneratorFunction')) {
    throw new LockUsageError(
      'a generator runs after its call has returned, so it cannot be locked. Use acquire().',
    );
  }
  if (SYNCHRONOUS_TYPES.includes(returnType)) {
    throw new LockUsageError('taking a lock is asynchronous, so the method must be async.');
  }
  checkOptionNames(decorator, given, OPTION_NAMES);
  const { onBusy = 'throw', onUnavailable = 'throw', ...rest } = given;
  if (decorator === '@Semaphore' && rest.permits === undefined) {
    throw new LockUsageError('@Semaphore needs permits, as in { permits: 3 }.');
  }
  const resolveKey = compileKey(key, title, original);
  const mode = decorator === '@ReadLock' ? 'read' : 'exclusive';
  const options: LockOptions = { ...rest, mode, name: rest.name ?? nameOfKey(key, title) };
  // Checked now, so that a mistake shows when the class is defined rather than on some later call.
  resolveTerms(DEFAULT_TERMS, options);
  return {
    title,
    inner,
    resolveKey,
    options,
    onBusy: parseAction('onBusy', onBusy, ['throw', 'skip']),
    onUnavailable: parseAction('onUnavailable', onUnavailable, ['throw', 'skip', 'run']),
  };
}

function parseAction<T extends string>(option: string, value: unknown, choices: readonly T[]): T | Method {
  return typeof value === 'function' ? (value as Method) : parseChoice(option, value, choices);
}

function promiseWrapper(method: LockedMethod): Method {
  return function (...args) {
    try {
      return interceptorOf(this, method).intercept(method, this, args);
    } catch (error) {
      return Promise.reject(error);
    }
  };
}

function streamWrapper(method: LockedMethod): Method {
  return function (...args) {
    return defer(() => interceptorOf(this, method).interceptStream(method, this, args));
  };
}
