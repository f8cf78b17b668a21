import type { StoreFailure } from '../../stores/store.js';
import { type Linked, List } from '../../support/list.js';
import type { Terms } from '../../terms.js';
import type { Grant } from './grant.js';
import type { Request } from './request.js';

/** A call that waits for a key, as the key sees it. */
export interface WaitingCall extends Linked<WaitingCall> {
  readonly terms: Terms;
  /** It asks once, and takes no place in the store's queue. */
  readonly asksOnce: boolean;
  /** The id of the handed-off grant that it takes over. */
  readonly resume: string | undefined;
  /** Set by the key while the call waits there. */
  queue: CallQueue | undefined;
  /** The call has left its queue, and must now add a hold to the grant. */
  enter(grant: Grant, token: number): void;
  /** The call must give up: because the key is busy, or because the store failed. */
  turnAway(failure?: StoreFailure): void;
  /** The engine is closing. The call gives up unless it is still served. */
  leaveIfClosed(): void;
}

/**
 * Local calls for one key that can pass a grant among themselves, in arrival order. The store sees them as one
 * waiter. This is only data: `KeyState` does the work.
 */
export class CallQueue {
  readonly calls = new List<WaitingCall>();
  readonly requests: Request<CallQueue>[] = [];
  /** How many grants it has, and the newest, which is the only one that a new call may join. */
  grants = 0;
  latest: Grant<CallQueue> | undefined = undefined;
  /** Calls whose wait is over, and that stay only to hear the store's next answer. */
  overdue: WaitingCall[] | undefined = undefined;
  closed = false;

  constructor(
    readonly lease: number,
    /** `EXCLUSIVE` for writers and readers alike, since an exclusive grant can serve both. */
    readonly permits: number,
    readonly asksOnce: boolean,
  ) {}
}
