import { type Clock, sleep } from './clock.js';

export interface Persistence {
  /** The pause between two attempts, in milliseconds. */
  readonly pause: number;
  /** Whether to try again after `error`. `attempts` counts those made so far. */
  retries(error: unknown, attempts: number): boolean;
}

/** Repeats `attempt` until it succeeds, or until `retries` says no. Then it rejects with the last error. */
export async function persist<T>(clock: Clock, attempt: () => Promise<T>, policy: Persistence): Promise<T> {
  for (let attempts = 1; ; attempts++) {
    try {
      return await attempt();
    } catch (error) {
      if (!policy.retries(error, attempts)) throw error;
    }
    await sleep(clock, policy.pause);
  }
}
