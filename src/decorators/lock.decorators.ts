import { defer } from 'rxjs';
import { parseRemember } from '../../lib/engine/calls/run-once.js';
import { LockUsageError } from '../../lib/errors.js';
import { checkOptionNames, parseChoice } from '../../lib/option-checks.js';
import { DEFAULT_TERMS, type LockOptions, resolveTerms } from '../../lib/terms.js';
import { compileKey, type KeySpec, nameOfKey } from '../keys/key-resolver.js';
import { naming } from '../lock.interceptor.js';
import type { LockedMethod, Method } from '../locked-method.js';
import { interceptorOf, register } from './binding.js';
import type {
  LockableMethod,
  LockDecorator,
  LockedOptions,
  RunOnceDecoratorOptions,
  SemaphoreOptions,
} from './lock-options.js';
import { type DecoratedMethod, describeMethod, wrapMethod } from './wrap-method.js';

const COMMON_OPTIONS =
  'wait lease maxHold minHold fair reentrant keepUntilCommit name onBusy onUnavailable'.split(' ');
/** Makes the checks at boot those of a semaphore, while the real number is known only at each call. */
const STAND_IN_PERMITS = 2;
const SYNCHRONOUS_TYPES: unknown[] = [String, Number, Boolean, BigInt, Symbol, Array, Date];

/* eslint-disable @typescript-eslint/no-explicit-any -- outside a decorator's place, the class is not known */

/**
 * Runs the method under an exclusive lock: one call at a time for each key, across all processes. In a transaction,
 * the lock is kept until the commit.
 *
 * @param key A template such as `'stock:<skuId>'`, an array of them, or a function of the method's arguments.
 * @throws `LockBusyError` when `wait` runs out, and `LockUnavailableError` when the store is down. The method did not run.
 * @throws `LockLostError` when the method ran, but the lock was lost meanwhile.
 * @throws `LockKeyError` when the key cannot be built from the arguments.
 * @example
 * ```ts
 * class StockService {
 *   @Locked('stock:<skuId>', { wait: '5s' })
 *   async deduct(skuId: string, count: number): Promise<void> {}
 * }
 * ```
 */
export function Locked<Method extends LockableMethod = LockableMethod, This = any>(
  key: KeySpec<Parameters<Method>, This>,
  options: LockedOptions<Method, This> = {},
): LockDecorator<Method, This> {
  return lockDecorator('@Locked', key, options);
}

/**
 * The same as `@Locked`, under the name that pairs with `@ReadLock`.
 *
 * @throws `LockBusyError` when `wait` runs out, and `LockUnavailableError` when the store is down. The method did not run.
 * @throws `LockLostError` when the method ran, but the lock was lost meanwhile.
 * @example
 * ```ts
 * class CatalogService {
 *   @WriteLock('product:<id>')
 *   async rebuild(id: string): Promise<void> {}
 * }
 * ```
 */
export function WriteLock<Method extends LockableMethod = LockableMethod, This = any>(
  key: KeySpec<Parameters<Method>, This>,
  options: LockedOptions<Method, This> = {},
): LockDecorator<Method, This> {
  return lockDecorator('@WriteLock', key, options);
}

/**
 * Runs the method together with other readers of the key, but never with a writer.
 *
 * @throws `LockBusyError` when `wait` runs out, and `LockUnavailableError` when the store is down. The method did not run.
 * @throws `LockLostError` when the method ran, but the lock was lost meanwhile.
 * @example
 * ```ts
 * class CatalogService {
 *   @ReadLock('product:<id>')
 *   async render(id: string): Promise<void> {}
 * }
 * ```
 */
export function ReadLock<Method extends LockableMethod = LockableMethod, This = any>(
  key: KeySpec<Parameters<Method>, This>,
  options: LockedOptions<Method, This> = {},
): LockDecorator<Method, This> {
  return lockDecorator('@ReadLock', key, options);
}

/**
 * Lets at most `permits` calls run at once for each key, across all processes.
 *
 * @throws `LockBusyError` when `wait` runs out, and `LockUnavailableError` when the store is down. The method did not run.
 * @throws `LockLostError` when the method ran, but the lock was lost meanwhile.
 * @example
 * ```ts
 * class PdfService {
 *   @Semaphore('pdf', { permits: 3 })
 *   async render(html: string): Promise<void> {}
 * }
 * ```
 */
export function Semaphore<Method extends LockableMethod = LockableMethod, This = any>(
  key: KeySpec<Parameters<Method>, This>,
  options: SemaphoreOptions<Method, This>,
): LockDecorator<Method, This> {
  return lockDecorator('@Semaphore', key, options);
}

/**
 * Runs the method under an exclusive lock, unless a call on the key has succeeded within `remember`. A call that
 * arrives while another runs waits for it, and runs only if that one throws.
 *
 * @throws `LockDuplicateError` when a call on the key has already succeeded. The method did not run.
 * @throws `LockBusyError` when `wait` runs out, and `LockUnavailableError` when the store is down. The method did not run.
 * @throws `LockLostError` when the method ran, but the lock was lost meanwhile.
 * @example
 * ```ts
 * class PaymentService {
 *   @RunOnce('payment:<event.id>', { remember: '24h', onDuplicate: 'skip' })
 *   async onWebhook(event: PaymentEvent): Promise<void> {}
 * }
 * ```
 */
export function RunOnce<Method extends LockableMethod = LockableMethod, This = any>(
  key: KeySpec<Parameters<Method>, This>,
  options: RunOnceDecoratorOptions<Method, This> = {},
): LockDecorator<Method, This> {
  return lockDecorator('@RunOnce', key, options);
}

/* eslint-enable @typescript-eslint/no-explicit-any */

function lockDecorator(decorator: string, key: unknown, options: object = {}): LockDecorator {
  return (target, property, descriptor) => {
    const decorated = describeMethod(target as object, property, descriptor);
    const method = naming(decorated.title, () => define(decorator, key as KeySpec, options, decorated));
    register(target as object, method);
    wrapMethod(
      descriptor as PropertyDescriptor,
      decorated,
      returnsObservable(decorated) ? streamWrapper(method) : promiseWrapper(method),
    );
  };
}

function define(
  decorator: string,
  key: KeySpec,
  given: Partial<SemaphoreOptions> & RunOnceDecoratorOptions,
  decorated: DecoratedMethod,
): LockedMethod {
  const { title, inner, original, returnType } = decorated;
  if (original.constructor.name.endsWith('GeneratorFunction')) {
    throw new LockUsageError(
      'a generator runs after its call has returned, so it cannot be locked. Use acquire().',
    );
  }
  if (SYNCHRONOUS_TYPES.includes(returnType)) {
    throw new LockUsageError('taking a lock is asynchronous, so the method must be async.');
  }
  const once = decorator === '@RunOnce';
  if (once && (returnsObservable(decorated) || Array.isArray(key))) {
    throw new LockUsageError('@RunOnce takes one key, and a method that returns a promise.');
  }
  checkOptionNames(decorator, given, [
    ...COMMON_OPTIONS,
    ...(once ? ['remember', 'onDuplicate'] : ['permits']),
  ]);
  const {
    onBusy = 'throw',
    onUnavailable = 'throw',
    onDuplicate = 'throw',
    remember,
    permits,
    ...rest
  } = given;
  if (decorator === '@Semaphore' && permits === undefined) {
    throw new LockUsageError('@Semaphore needs permits, as in { permits: 3 }.');
  }
  const resolveKey = compileKey(key, title, original);
  const mode = decorator === '@ReadLock' ? 'read' : 'exclusive';
  const options: LockOptions = {
    ...rest,
    mode,
    permits: typeof permits === 'function' ? STAND_IN_PERMITS : permits,
    name: rest.name ?? nameOfKey(key, title),
  };
  // Checked now, so that a mistake shows when the class is defined rather than on some later call.
  resolveTerms(DEFAULT_TERMS, options);
  return {
    title,
    inner,
    resolveKey,
    options,
    permitsOf: typeof permits === 'function' ? permits : undefined,
    remember: once ? parseRemember(remember) : undefined,
    onDuplicate: parseAction('onDuplicate', onDuplicate, ['throw', 'skip']),
    onBusy: parseAction('onBusy', onBusy, ['throw', 'skip']),
    onUnavailable: parseAction('onUnavailable', onUnavailable, ['throw', 'skip', 'run']),
  };
}

function returnsObservable({ returnType }: DecoratedMethod): boolean {
  return 'subscribe' in (returnType?.prototype ?? {});
}

function parseAction<T extends string>(
  option: string,
  value: unknown,
  choices: readonly T[],
): NoInfer<T> | Method {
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
