/** A `Clock`, or the `Timers` on one. */
interface TimerSource {
  now(): number;
  setTimer(delay: number, callback: () => void): { cancel(): void };
}

/** A countdown runs in steps of this length. A step that ends later than this was blocked. */
const STEP = 100;

/**
 * Calls `expired` once this process has been able to listen for `duration`. Time in which the event loop was blocked
 * does not count, because an answer may have been waiting unread. Gives the function that cancels it.
 */
export function countDown(clock: TimerSource, duration: number, expired: () => void): () => void {
  let timer: { cancel(): void };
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

/** What `work` gives, or `'late'` if a countdown of `duration` ends first. */
export function within<T>(clock: TimerSource, duration: number, work: Promise<T>): Promise<T | 'late'> {
  if (duration === Infinity) return work;
  return new Promise((resolve, reject) => {
    const cancel = countDown(clock, duration, () => resolve('late'));
    void work.then(resolve, reject).finally(cancel);
  });
}
