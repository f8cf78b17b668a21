import type { LockMode } from '../lock.js';
import type { Clock } from '../support/clock.js';
import type { Operation, Reply } from './operations.js';

/** Where locks live. One instance may serve several apps, each through its own connection. */
export interface LockStore {
  /** Must not throw or wait because a server is down: the connection is made, and mended, in the background. */
  connect(context: StoreContext): StoreConnection;
  /** Says why this store cannot give such a lock safely, or nothing if it can. */
  whyUnsupported?(lock: { mode: LockMode; fair: boolean; handOff?: boolean }): string | undefined;
  /** Replaces the system's clock for the engines that use this store. */
  readonly clock?: Clock;
}

export interface StoreContext {
  /** Everything kept in the store is named under it. */
  readonly prefix: string;
  /** Starts every id that this connection sends. Letters, digits, `-` and `_`. */
  readonly client: string;
  readonly listener: StoreListener;
}

/** News from the store. Hints only: one that is lost costs time, never correctness. */
export interface StoreListener {
  /** A request of this client should be sent again: the one with this id, or else its oldest for the key. */
  wake(key: string, id?: string): void;
  /** The lock is now held for this request, for `WAITER_TTL` or its lease from `askedAt`, whichever is less. */
  granted?(key: string, id: string, token: number, askedAt: number): void;
  /** A grant of this client was taken away. */
  revoked(key: string): void;
  /** Hints may have been missed, and arrive again from now on. */
  resumed(): void;
  /** The store may have lost its data. */
  reset(): void;
}

/** Takes the outcome of `operations[index]`. Outcomes may come in any order, and at once. */
export type Answer = (index: number, outcome: Reply | Error) => void;

export interface StoreConnection {
  /** Whether every hint reaches the listener just now, or is made up for by `resumed`. Waiters then ask rarely. */
  readonly deliversHints?: boolean;
  /** Applies each operation, those on one key in order, and answers each. The engine times out and retries. */
  execute(operations: readonly Operation[], answer: Answer): void;
  /** Resolves if the store can serve locks. */
  ping(): Promise<void>;
  /** Gives the keys of locks or records that start with `keyPrefix`, in pages. It may give too many. */
  scan(kind: 'lock' | 'record', keyPrefix: string): AsyncIterable<readonly string[]>;
  /**
   * Gives the prefixes under which the store holds locks, whatever this connection's is, in pages that may be
   * empty or repeat. `nest-locks` shows them when it finds nothing under the prefix that it was given.
   */
  scanPrefixes?(): AsyncIterable<readonly string[]>;
  /** Closes what `connect` opened, and never a client that the app passed in. */
  close(): Promise<void>;
}

/** A failure about which the store knows more than that it happened. After any other, the operation is in doubt. */
export class StoreError extends Error {
  override readonly name = 'StoreError';
  /** The operation had no effect and never will, so there is nothing to undo. */
  readonly untouched: boolean;
  /** Trying again will not help until someone changes a setting, so waiting calls fail at once. */
  readonly permanent: boolean;
  /** The store is up and refuses only this key, so somebody may well hold it. */
  readonly keyOnly: boolean;

  constructor(
    message: string,
    facts: { untouched?: boolean; permanent?: boolean; keyOnly?: boolean; cause?: unknown },
  ) {
    super(message, { cause: facts.cause });
    this.untouched = facts.untouched ?? false;
    this.permanent = facts.permanent ?? false;
    this.keyOnly = facts.keyOnly ?? false;
  }
}

/** An error from a store, which may be a `StoreError` of either build. */
export type StoreFailure = Error & Partial<Pick<StoreError, 'untouched' | 'permanent' | 'keyOnly'>>;
