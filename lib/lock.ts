/// <reference lib="esnext.disposable" preserve="true" />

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
}

/** A lock as the store sees it. */
export interface LockInfo {
  key: string;
  mode: LockMode;
  holders: LockHolder[];
  /** Calls waiting in all processes. It can be half a second old. */
  waiting: number;
}
