import { LockUsageError } from '../../errors.js';
import type { LockedFunction } from '../../lock.js';
import type { Handle } from './handle.js';
import { lostError } from './hold.js';

/** Runs `body` inside a hold, ends the hold however the body ends, and then settles the call. */
export function runBody<T>(
  handle: Handle,
  body: LockedFunction<T>,
  resolve: (result: T) => void,
  reject: (error: unknown) => void,
): void {
  const threw = (error: unknown): void => {
    handle.dropMinHold();
    handle.end(() => reject(error));
  };
  const returned = (result: T): void => {
    const error = lazyResultError(result);
    if (error) return threw(error);
    handle.end((loss) => (loss ? reject(lostError(handle.keys, loss, result)) : resolve(result)));
  };
  try {
    // Adopted inside the hold too, since some thenables, such as query builders, only start when awaited.
    handle.run(() => void Promise.resolve(body(handle)).then(returned, threw));
  } catch (error) {
    threw(error);
  }
}

/** The error for a result whose work would start only after the lock is released. */
export function lazyResultError(result: unknown): LockUsageError | undefined {
  const lazy = describeLazy(result);
  if (lazy === undefined) return undefined;
  return new LockUsageError(
    `The locked code returned ${lazy}, whose work would run after the lock is released. Await that work inside ` +
      'the lock. A decorated method may also return an Observable, if it is not async and declares that return type.',
  );
}

function describeLazy(result: unknown): string | undefined {
  if (typeof result !== 'object' || result === null) return undefined;
  try {
    if ('subscribe' in result && 'pipe' in result && 'lift' in result) return 'an Observable';
    return 'next' in result && 'throw' in result && 'return' in result ? 'a generator' : undefined;
  } catch {
    // A proxy that refuses to be looked at is neither.
    return undefined;
  }
}
