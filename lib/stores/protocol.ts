/** The numbers that every process and every store must agree on. They are part of the stored format. */

/** `permits` of an exclusive lock. */
export const EXCLUSIVE = 1;
/** `permits` of a read lock: more than there can be holders. */
export const READ = 1_000_000_000;

/** Tokens count microseconds. An exclusive grant may use this many after its own, for local hand-overs. */
export const TOKEN_RANGE = 10_000;
/** So that the store's clock has passed a grant's tokens by the time the grant expires. */
export const MIN_LEASE = TOKEN_RANGE / 1000;

/** A process that has not asked about a key for this long loses its places in that key's queue. */
export const WAITER_TTL = 1500;
/** The same for an idle request. It is cut to `WAITER_TTL` as soon as that request could be in somebody's way. */
export const IDLE_WAITER_TTL = 18_000;
/** The most waiters that one step admits or drops, so that no operation is slow. */
export const OFFER_BUDGET = 64;

/** An operation with no answer after this long counts as failed. */
export const STORE_TIMEOUT = 2000;

/** Starts the name of the record that marks a call as having run once. */
export const MARK_KEY = 'once:';

/** A request's id is `<client>.<sequence number>`. */
export function clientOf(id: string): string {
  return id.slice(0, id.indexOf('.'));
}
