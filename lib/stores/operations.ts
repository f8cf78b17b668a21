/** What the engine asks of a store. Each is atomic, and safe to replay or reorder. Times are milliseconds. */

/** Takes the lock, or waits for it. Sent again under the same id to keep waiting and to claim an offer. */
export interface Acquire {
  readonly type: 'acquire';
  readonly key: string;
  readonly id: string;
  readonly permits: number;
  readonly lease: number;
  /** How many calls wait behind this request. With 0 it does not join the queue. */
  readonly callers: number;
  /** The largest token this process has seen. It keeps tokens rising when the store's clock steps back. */
  readonly floor: number;
  readonly label: string;
  /** When this was sent, in whole milliseconds on the asker's own clock. With it, the grant may come in a hint. */
  readonly askedAt?: number;
  /** The asker has waited a while, and will not ask again for `IDLE_WAITER_TTL / 3` unless it is woken. */
  readonly idle?: boolean;
  /** The request has had a place in the queue. If that has lapsed, it goes back to the front. */
  readonly returning?: boolean;
  /** Takes over the grant with this id, which was handed off. If that is gone, the request is refused. */
  readonly resume?: string;
}

/** Confirms a grant, and keeps it for at least `lease` from now. */
export interface Renew {
  readonly type: 'renew';
  readonly key: string;
  readonly id: string;
  /** More than before downgrades the grant. */
  readonly permits: number;
  /** With 0 it only confirms, so it need not be made durable. */
  readonly lease: number;
  /** The last token used under the grant. */
  readonly token: number;
  /** Puts the grant back if the store has lost it: that keeps others out, but it no longer counts as held. */
  readonly restore: boolean;
  readonly label: string;
}

/** Gives up a grant or a place in the queue. */
export interface Release {
  readonly type: 'release';
  readonly key: string;
  readonly id: string;
  /** The last token used under the grant, or 0. */
  readonly token: number;
  /** Others stay out this much longer. */
  readonly keep: number;
  /** Refuses this id for so long, because an earlier operation under it may still be on its way. */
  readonly bar: number;
  /** An acquire may resume the grant while it is kept. The store must make this as durable as a grant. */
  readonly handOff?: boolean;
}

/** Takes a grant away from its holder. */
export interface Revoke {
  readonly type: 'revoke';
  readonly key: string;
  readonly id: string;
}

/** Describes a lock. */
export interface Inspect {
  readonly type: 'inspect';
  readonly key: string;
}

/** Replaces a record if `version` is above the stored one, so 0 only reads. Records have their own names. */
export interface Advance {
  readonly type: 'advance';
  readonly key: string;
  readonly version: number;
  readonly value: string;
  /** The record is forgotten this long after it was written. */
  readonly ttl: number;
  /** The writer holds a lock that keeps other writers of this record out. */
  readonly exclusive?: boolean;
}

export type LockOperation = Acquire | Renew | Release | Revoke | Inspect;
export type Operation = LockOperation | Advance;

export interface StoredHolder {
  id: string;
  permits: number;
  token: number;
  age: number;
  remaining: number;
  /** It waits to be resumed. */
  handedOff?: boolean;
  label: string;
}

export interface StoredRecord {
  /** 0 if there is no record. */
  version: number;
  value: string;
}

/** The reply to each type of operation. */
export interface Replies {
  /** `retryIn`: nothing expires sooner. With 0 the store has not decided yet and wants to be asked again. */
  acquire: { granted: true; token: number } | { granted: false; retryIn: number };
  /** The token that the store had for the grant, or 0 if it was not held. */
  renew: number;
  /** As for `renew`. */
  release: number;
  /** Whether there was such a grant. */
  revoke: boolean;
  inspect: { holders: StoredHolder[]; waiting: number };
  /** The record after the operation, and the store's clock in milliseconds since the epoch. */
  advance: StoredRecord & { now: number };
}

export type Reply = Replies[keyof Replies];
