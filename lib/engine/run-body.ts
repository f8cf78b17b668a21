import { LockLostError, LockUsageError } from '../errors.js';
import type { Lock } from '../lock.js';
import type { Handle } from './handle.js';

export type Body<T> = (lock: Lock) => T | PromiseLike<T>;

/** Runs `body` inside a hold, ends the hold however the body ends, and then settles the call. */
export function runBody<T>(
  handle: Handle,
  body: Body<T>,
  resolve: (result: T) => void,
  reject: (error: unknown) => void,
): void {
  const threw = (error: unknown): void => handle.end(() => reject(error));
  const returned = (result: T): void => {
    const lazy = describeLazy(result);
    if (lazy) return threw(lazyResultError(lazy));
    handle.end((loss) => (loss ? reject(new LockLostError(handle.keys, loss, result)) : resolve(result)));
  };
  try {
    // Adopted inside the hold too, since some thenables, such as query builders, only start when awaited.
    handle.run(() => void Promise.resolve(body(handle)).then(returned, threw));
  } catch (error) {
    threw(error);
  }
}

/** Names a result whose work would start only after the lock is released. */
function describeLazy(result: unknown): string | undefined {
  if (typeof result !== 'object' || result === null) return undefined;
  // `in` rather than a read, which a strict proxy would refuse.
  if ('subscribe' in result && 'pipe' in result && 'lift' in result) return 'an Observable';
  return 'next' in result && 'throw' in result && 'return' in result ? 'a generator' : undefined;
}

function lazyResultError(lazy: string): LockUsageError {
  return new LockUsageError(
    `The locked code returned ${lazy}, whose work would run after the lock is released. Await that work inside ` +
      'the lock. A decorated method may also return an Observable, if it is not async and declares that return type.',
  );
}
