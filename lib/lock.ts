/// <reference lib="esnext.disposable" preserve="true" />
import type { Duration } from './duration.js';

/** A hold on one or more keys. It belongs to whoever has it, in any async context. */
export interface Lock extends AsyncDisposable {
  /** The keys held, each once, sorted. */
  readonly keys: readonly string[];
  /** The fencing token. Each exclusive holder of a key gets a larger one than the holder before. */
  readonly token: number;
  /** Aborts with a `LockLostError` when the hold is lost, before the store can grant the lock to another. */
  readonly signal: AbortSignal;
  /** Whether the lock is held right now. It reads the clock, so it is false at once after a pause. */
  readonly held: boolean;
  /** Lets the lock go. Rejects with `LockLostError` if it was not held all along. A second call does nothing. */
  release(): Promise<void>;
  /** Runs `fn` inside this hold, so that the calls it makes re-enter the lock. */
  run<T>(fn: () => T): T;
  /**
   * Ends this handle but leaves the keys taken, and gives a ticket with which `resume` takes them over in any process.
   * @throws LockLostError if the lock was not held all along.
   * @throws LockUnavailableError if the store failed. There is no ticket then, and the lock is freed.
   * @throws LockUsageError for a read lock, a re-entered lock, or a store that cannot hand off.
   */
  handOff(options: HandOffOptions): Promise<string>;
}

/** The code that runs under a lock. */
export type LockedFunction<T> = (lock: Lock) => T | PromiseLike<T>;

/** Options of `lock.handOff`. */
export interface HandOffOptions {
  /** How long the keys stay taken if nobody resumes them. No process renews them meanwhile. */
  ttl: Duration;
}

/** @internal What a leader's campaign may do to its lock. */
export interface InterruptibleLock extends Lock {
  /** Asks the holder to stop, by aborting its signal. The lock stays held. */
  interrupt(reason: unknown): void;
}

/** How a lock is shared. */
export type LockMode = 'exclusive' | 'read' | 'semaphore';

/** One grant of a lock. Readers of one process may share a grant. */
export interface LockHolder {
  /** Names this grant to `forceRelease`. */
  id: string;
  host: string;
  pid: number;
  /** `Class.method` for a decorated method, else the call's `name`. */
  method: string;
  token: number;
  /** Milliseconds since it was taken. */
  age: number;
  /** Milliseconds until it expires unless renewed. */
  remaining: number;
  /** It was handed off, and waits to be resumed. `host`, `pid` and `method` are those of its last holder. */
  handedOff: boolean;
}

/** A lock as the store sees it. */
export interface LockInfo {
  key: string;
  mode: LockMode;
  holders: LockHolder[];
  /** Calls waiting in all processes. It can be half a second old. */
  waiting: number;
}
