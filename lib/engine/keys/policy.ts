// What a process does with a grant that it has. These are pure functions, and every number here only tunes speed.
import { EXCLUSIVE, READ } from '../../stores/protocol.js';

/** How long a process may pass a grant among its own callers before it queues in the store again. */
export const TURN = 10;
/** The longest that an ended call waits for others, to be confirmed with them in one operation. */
const CONFIRMATION_DELAY = 4;
/** A semaphore's queue asks for several permits at once, up to this many. */
export const MAX_REQUESTS = 1024;
/** A key's queues are searched one by one. Calls on yet other terms get a queue each. */
export const MAX_SHARED_QUEUES = 8;
/** How soon the store hears that the number of waiting calls has changed. */
export const RECOUNT_DELAY = 50;

/** What the decisions below need to know about a grant. */
export interface GrantView {
  /** It is not lost, its deadline has not passed, and it has a token left to give. */
  isUsableAt(time: number): boolean;
  readonly permits: number;
  /** How many calls it has let in, not counting nested ones. */
  readonly entries: number;
  /** The holds that are in it now, and those of them that are not reads. */
  readonly holds: number;
  readonly writers: number;
  readonly turnEnd: number;
  /** Until when the `minHold` of an ended write keeps everybody out, and that of an ended read keeps writers out. */
  readonly writeKeptUntil: number;
  readonly readKeptUntil: number;
}

/** A number means: nothing until that time, or until a call arrives or ends. */
export type NextStep = 'pass-on' | 'downgrade' | 'release' | number;

/** Decides what to do with a grant. `wanted` is the `permits` of the next local caller, if there is one. */
export function nextStep(grant: GrantView, wanted: number | undefined, time: number): NextStep {
  const inTurn = wanted !== undefined && mayPassOn(grant, wanted, time);
  if (inTurn && hasRoom(grant, wanted, time)) return 'pass-on';

  const onlyReads = grant.permits === EXCLUSIVE && grant.writers === 0 && grant.isUsableAt(time);
  if (grant.holds === 0) {
    // The store must keep a reader's minHold as a read, or it would keep other readers out.
    const readIsKept = time < grant.readKeptUntil && time >= grant.writeKeptUntil;
    return onlyReads && readIsKept ? 'downgrade' : 'release';
  }
  // The next caller gets the grant if those inside leave within the turn.
  if (inTurn) return grant.turnEnd;
  if (!onlyReads) return Infinity;
  return time < grant.writeKeptUntil ? grant.writeKeptUntil : 'downgrade';
}

/** Whether the next caller may have this grant once those inside have left. */
export function mayPassOn(grant: GrantView, wanted: number, time: number): boolean {
  if (grant.permits === READ && wanted !== READ) return false;
  return grant.entries === 0 || (time < grant.turnEnd && grant.isUsableAt(time));
}

function hasRoom(grant: GrantView, wanted: number, time: number): boolean {
  if (time < grant.writeKeptUntil) return false;
  return wanted === READ ? grant.writers === 0 : grant.holds === 0 && time >= grant.readKeptUntil;
}

/**
 * How long `ended` calls wait before the store is asked to confirm them. While more than that many still wait to
 * enter, the delay is small beside the time in the queue, and it saves the store an operation for each call.
 */
export function confirmationDelay(ended: number, waiting: number): number {
  return ended < waiting ? CONFIRMATION_DELAY : 0;
}
