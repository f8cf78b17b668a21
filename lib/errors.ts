import { STATUS_CODES } from 'node:http';

const IS_LOCK_ERROR = Symbol.for('nestjs-distributed-lock:error');

/** Tells lock errors apart where their classes are not at hand, as in an HTTP answer. */
export type LockErrorCode =
  | 'LOCK_BUSY'
  | 'LOCK_DUPLICATE'
  | 'LOCK_UNAVAILABLE'
  | 'LOCK_LOST'
  | 'LOCK_KEY_INVALID'
  | 'LOCK_DEADLOCK'
  | 'LOCK_USAGE';

/** Base of every error this package raises. Messages never hold keys, which often contain user ids. */
export abstract class LockError extends Error {
  /** @internal */
  static readonly code?: LockErrorCode;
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

  /** @internal The CommonJS and ES module builds each have their own classes, so `instanceof` goes by the code. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    const error = value as LockError | null | undefined;
    if (!error?.[IS_LOCK_ERROR]) return false;
    if (this === LockError) return true;
    return Object.hasOwn(this, 'code') ? error.code === this.code : super[Symbol.hasInstance](value);
  }

  /** @internal */
  get [IS_LOCK_ERROR](): boolean {
    return true;
  }

  /** The same as `statusCode`, under the name that Express and Fastify read. */
  get status(): number {
    return this.statusCode;
  }

  /** Whether the message may be sent to an HTTP client. */
  get expose(): boolean {
    return this.statusCode < 500;
  }

  /** The HTTP status, as on Nest's `HttpException`. */
  getStatus(): number {
    return this.statusCode;
  }

  /** The body of the HTTP answer. It shows neither a key nor the store's address. */
  getResponse(): { statusCode: number; code: LockErrorCode; message: string } {
    const { statusCode, code } = this;
    return { statusCode, code, message: this.expose ? this.message : String(STATUS_CODES[statusCode]) };
  }
}

/** `wait` ran out. The body did not run. */
export class LockBusyError extends LockError {
  /** @internal */
  static override readonly code = 'LOCK_BUSY';
  readonly code = 'LOCK_BUSY';
  override readonly statusCode = 409;

  constructor(keys: readonly string[], wait: number) {
    super(`The lock is busy${wait > 0 ? `: it did not come free within ${wait} ms` : ''}.`, keys);
  }
}

/** A call on the key has already succeeded, within `remember`. The body did not run. */
export class LockDuplicateError extends LockError {
  /** @internal */
  static override readonly code = 'LOCK_DUPLICATE';
  readonly code = 'LOCK_DUPLICATE';
  override readonly statusCode = 409;

  constructor(keys: readonly string[]) {
    super('This has already been done.', keys);
  }
}

/**
 * - `store`: the store failed or did not answer.
 * - `key`: the store works, but refuses this key. Someone else may hold it.
 * - `closed`: the app is shutting down.
 * - `overload`: too many calls are waiting.
 */
export type UnavailableReason = 'store' | 'key' | 'closed' | 'overload';

/** No lock could be asked for. The body did not run. */
export class LockUnavailableError extends LockError {
  /** @internal */
  static override readonly code = 'LOCK_UNAVAILABLE';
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
  static causedBy(
    cause: Error,
    keys: readonly string[] = [],
    reason: 'store' | 'key' = 'store',
  ): LockUnavailableError {
    const problem = reason === 'key' ? 'refuses this key' : 'is unavailable';
    return new LockUnavailableError(`The lock store ${problem}: ${cause.message}`, keys, reason, { cause });
  }
}

const LOSSES: Record<LossReason, string> = {
  expired: 'its lease ran out before it could be renewed',
  removed: 'the store no longer has it',
  'max-hold': 'it was held for longer than maxHold',
  unrecorded: 'the store failed before it could record that the call has run',
  shutdown: 'the app closed while it was held',
};

/** Why a hold ended before its holder let it go. */
export type LossReason = 'expired' | 'removed' | 'max-hold' | 'shutdown' | 'unrecorded';

/** The body ran, but not provably under the lock. */
export class LockLostError extends LockError {
  /** @internal */
  static override readonly code = 'LOCK_LOST';
  readonly code = 'LOCK_LOST';
  /** What the body returned. Not enumerable, so that logging the error does not print it. */
  declare readonly result: unknown;

  constructor(
    keys: readonly string[],
    readonly reason: LossReason,
    result?: unknown,
    /** The host from which the lock was released by force, if it was. */
    readonly forcedBy?: string,
  ) {
    const cause = forcedBy === undefined ? LOSSES[reason] : `it was released by force from ${forcedBy}`;
    super(`The lock was lost: ${cause}.`, keys);
    Object.defineProperty(this, 'result', { value: result });
  }

  /** @internal The error for a ticket that the store refuses, which is no sign that it lost data. */
  static spentTicket(keys: readonly string[]): LockLostError {
    const error = new LockLostError(keys, 'removed');
    error.message = 'The lock was lost: the ticket was used, has expired, or its lock was released by force.';
    // The stack begins with the message.
    Error.captureStackTrace(error);
    return error;
  }
}

/** The key cannot be built, or is past a limit. The body did not run. */
export class LockKeyError extends LockError {
  /** @internal */
  static override readonly code = 'LOCK_KEY_INVALID';
  readonly code = 'LOCK_KEY_INVALID';
}

/** The call would wait for a hold of its own call chain. The body did not run. */
export class LockDeadlockError extends LockError {
  /** @internal */
  static override readonly code = 'LOCK_DEADLOCK';
  readonly code = 'LOCK_DEADLOCK';
}

/** An option, a method or the module is set up in a way that cannot work. */
export class LockUsageError extends LockError {
  /** @internal */
  static override readonly code = 'LOCK_USAGE';
  readonly code = 'LOCK_USAGE';
}

/** For values from `catch`, which need not be errors. */
export function toError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String((thrown as Error | null)?.message ?? thrown));
}
