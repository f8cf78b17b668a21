import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { STORE_TIMEOUT } from './protocol.js';

/** Calls `giveUp` if `server` stays silent for a store timeout. Gives the function to call when it answers. */
export function watchForSilence(server: string, giveUp: (failure: Error) => unknown): () => void {
  let answered = false;
  const timer = setTimeout(() => {
    // After a pause of this process, the answer may be waiting in the socket.
    setImmediate(() => answered || giveUp(new Error(`${server} did not answer within ${STORE_TIMEOUT} ms`)));
  }, STORE_TIMEOUT);
  return () => {
    answered = true;
    clearTimeout(timer);
  };
}
