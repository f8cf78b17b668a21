import { systemClock } from '../support/clock.js';
import { countDown } from '../support/countdown.js';
import { STORE_TIMEOUT } from './protocol.js';

/** Calls `giveUp` if `server` stays silent for a store timeout. Gives the function to call when it answers. */
export function watchForSilence(server: string, giveUp: (failure: Error) => unknown): () => void {
  return countDown(systemClock, STORE_TIMEOUT, () => {
    giveUp(new Error(`${server} did not answer within ${STORE_TIMEOUT} ms`));
  });
}
