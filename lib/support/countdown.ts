import type { Clock, Timer } from './clock.js';

/** A countdown runs in steps of this length. A step that ends later than this was blocked. */
const STEP = 100;

/**
 * Calls `expired` once this process has been able to listen for `duration`. Time in which the event loop was blocked
 * does not count, because an answer may have been waiting unread. Gives the function that cancels it.
 */
export function countDown(clock: Clock, duration: number, expired: () => void): () => void {
  let timer: Timer;
  const step = (left: number): void => {
    const startedAt = clock.now();
    const length = Math.min(left, STEP);
    timer = clock.setTimer(length, () => {
      const elapsed = clock.now() - startedAt;
      // After a blocked step there is always another, in which the waiting answers are read.
      if (elapsed > length + STEP) step(Math.max(left - length, 1));
      else if (elapsed < left) step(left - elapsed);
      else expired();
    });
  };
  step(duration);
  return () => timer.cancel();
}
