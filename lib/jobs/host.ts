import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import type { LockEngine } from '../engine/engine.js';
import { Counter } from '../support/counter.js';
import { Agenda } from './agenda.js';
import { Limiter } from './limiter.js';
import { StoreClock } from './store-clock.js';

/** How long jobs wait before they ask a store that has failed again. */
export const RETRY_PAUSE = 250;
/** How long they keep asking. */
export const PATIENCE = 5 * 60_000;
/** How long a job's records outlast its next tick, and so how long an outage `catchUp` can bridge. */
export const MEMORY = 35 * 86_400_000;
/** More claims at once would only queue in the store, where they time out and hold up the app's locks. */
const CLAIMS_AT_ONCE = 128;

/** One run of a job. */
export interface JobRun {
  /** The name of the job. */
  readonly name: string;
  /** When the run was due, in milliseconds since the epoch. For a run by hand, when it started. */
  readonly tick: number;
  /** 1, or more when `retryInterrupted` runs the tick again. */
  readonly attempt: number;
}

/** What the jobs of one app share. */
export class JobHost {
  readonly storeClock: StoreClock;
  readonly agenda: Agenda;
  /** Ticks start in it, so that a body never inherits the async context of whoever set its timer. */
  readonly scope: AsyncResource = new AsyncResource('SingletonCron');
  /** The run that a call chain belongs to. It is emptied when the body ends. */
  readonly context: AsyncLocalStorage<{ run?: JobRun }> = new AsyncLocalStorage();
  readonly claiming: Limiter = new Limiter(CLAIMS_AT_ONCE);
  /** What closing waits for. */
  readonly work: Counter = new Counter();
  /** `closing`: what has begun is finished. `closed`: nobody waits for it any more. */
  state: 'open' | 'closing' | 'closed' = 'open';

  constructor(readonly engine: LockEngine) {
    this.storeClock = new StoreClock(engine.registry, engine.clock);
    this.agenda = new Agenda(engine.clock, this.storeClock, this.scope);
  }

  /** Makes closing wait for `promise`. */
  track<T>(promise: Promise<T>): Promise<T> {
    this.work.add();
    return promise.finally(() => this.work.done());
  }
}
