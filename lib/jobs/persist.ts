import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../support/clock.js';
import type { StoreFailure } from '../stores/store.js';

const PAUSE = 100;
/** Long enough for a reconnection, and short enough that a tick does not run long after its time. */
const PATIENCE = 1000;

/** Asks the store again after a passing failure, at least once, since the reply may be all that was lost. */
export async function persist<T>(ask: () => Promise<T>): Promise<T> {
  const deadline = now() + PATIENCE;
  for (let attempt = 1; ; attempt++) {
    try {
      return await ask();
    } catch (error) {
      const cause = (error as Error).cause as StoreFailure | undefined;
      if (cause?.permanent || (attempt > 1 && now() >= deadline)) throw error;
      await sleep(PAUSE);
    }
  }
}
