// Workers in a loop come back only once their calls are confirmed. A lull keeps their empty grant for that one round
// trip, within its turn. Without it the lock would move to another process every few calls.
import type { Grant } from './grant.js';

/** A grant that fewer calls have entered is not worth keeping others waiting for. */
const CROWD = 4;

/** Whether more calls are likely to come for `grant` than are waiting for it now. */
export function isCrowded({ line, entries }: Grant): boolean {
  return line.callersReturn && entries >= CROWD;
}

/** The last call is confirmed only by the release, so a lull takes at least two. */
export function mayLull(grant: Grant, time: number): boolean {
  const open = !grant.loss && time >= grant.keepUntil && time < grant.turnEnd;
  return open && isCrowded(grant) && grant.confirmations.unsettled > 1;
}
