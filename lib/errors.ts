/** Tells lock errors apart, also between the CommonJS and ES module builds, whose classes differ. */
export type LockErrorCode =
  'LOCK_BUSY' | 'LOCK_UNAVAILABLE' | 'LOCK_LOST' | 'LOCK_KEY_INVALID' | 'LOCK_DEADLOCK' | 'LOCK_USAGE';

/** Base of every error this package raises. Messages never hold keys, which often contain user ids. */
export abstract class LockError extends Error {
  abstract readonly code: LockErrorCode;
  /** The HTTP status that answers this error. */
  readonly statusCode: number = 500;

  constructor(
    message: string,
    /** The keys of the call that failed. */
    readonly keys: readonly string[] = [],
    options?: { cause?: unknown },
  ) {
    super(message, options);
    this.name = new.target.name;
  }

  /** With `statusCode` and `expose`, the shape by which Nest's base filter knows an HTTP error. */
  get status(): number {
    return this.statusCode;
  }

  /** Whether the message may be sent to an HTTP client. */
  get expose(): boolean {
    return this.statusCode < 500;
  }
}

/** `wait` ran out. The body did not run. */
export class LockBusyError extends LockError {
  readonly code = 'LOCK_BUSY';
  override readonly statusCode = 409;

  constructor(keys: readonly string[], wait: number) {
    super(`The lock is busy${wait > 0 ? `: it did not come free within ${wait} ms` : ''}.`, keys);
  }
}

/** `store`: it failed or did not answer. `closed`: the app is shutting down. `overload`: too many calls wait. */
export type UnavailableReason = 'store' | 'closed' | 'overload';

/** No lock could be asked for. The body did not run. */
export class LockUnavailableError extends LockError {
  readonly code = 'LOCK_UNAVAILABLE';
  override readonly statusCode = 503;

  constructor(
    message: string,
    keys: readonly string[],
    readonly reason: UnavailableReason,
    options?: { cause?: unknown },
  ) {
    super(message, keys, options);
  }

  /** @internal The error for a call that the store failed. */
  static causedBy(cause: Error, keys: readonly string[] = []): LockUnavailableError {
    return new LockUnavailableError(`The lock store is unavailable: ${cause.message}`, keys, 'store', {
      cause,
    });
  }
}

const LOSSES = {
  expired: 'its lease ran out before it could be renewed',
  removed: 'the store no longer has it',
  'max-hold': 'it was held for longer than maxHold',
  shutdown: 'the app closed while it was held',
};

/** Why a hold ended before its holder let it go. */
export type LossReason = keyof typeof LOSSES;

/** The body ran, but not provably under the lock. */
export class LockLostError extends LockError {
  readonly code = 'LOCK_LOST';
  /** What the body returned. Not enumerable, so that logging the error does not print it. */
  declare readonly result: unknown;

  constructor(
    keys: readonly string[],
    readonly reason: LossReason,
    result?: unknown,
  ) {
    super(`The lock was lost: ${LOSSES[reason]}.`, keys);
    Object.defineProperty(this, 'result', { value: result });
  }
}

/** The key cannot be built, or is past a limit. The body did not run. */
export class LockKeyError extends LockError {
  readonly code = 'LOCK_KEY_INVALID';
}

/** The call would wait for a hold of its own call chain. The body did not run. */
export class LockDeadlockError extends LockError {
  readonly code = 'LOCK_DEADLOCK';
}

/** An option, a method or the module is set up in a way that cannot work. */
export class LockUsageError extends LockError {
  readonly code = 'LOCK_USAGE';
}

/** For values from `catch`, which need not be errors. */
export function toError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String((thrown as Error | null)?.message ?? thrown));
}
