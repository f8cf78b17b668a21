import type { Release } from '../stores/operations.js';
import type { Callback } from './dispatcher.js';
import type { Runtime } from './runtime.js';
import { now } from './schedule.js';

const FIRST_RETRY = 50;
const SLOWEST_RETRY = 400;

/**
 * Sends a release until the store has taken it, or until `expiresAt`, when the store drops the grant by itself.
 * `onFirstOutcome` hears of the first attempt only: after one that failed, "not held" may be that one's doing.
 */
export function handBack(
  runtime: Runtime,
  release: Release,
  expiresAt: number,
  onFirstOutcome?: Callback<number>,
  retryDelay = FIRST_RETRY,
): void {
  runtime.handbacks.add();
  runtime.dispatcher.send(release, (token, failure) => {
    onFirstOutcome?.(token, failure);
    if (!failure || runtime.closed || now() >= expiresAt) return runtime.handbacks.done();
    const failedAt = now();
    runtime.schedule.after(retryDelay, () => {
      const keep = Math.max(0, Math.ceil(release.keep - (now() - failedAt)));
      handBack(runtime, { ...release, keep }, expiresAt, undefined, Math.min(retryDelay * 2, SLOWEST_RETRY));
      runtime.handbacks.done();
    });
  });
}
