import { toError } from '../errors.js';
import type { Lock } from '../lock.js';
import type { StoreFailure } from '../stores/store.js';
import { persist } from '../support/persist.js';
import { REPLICA } from './claims.js';
import { type JobHost, type JobRun, MEMORY, PATIENCE, RETRY_PAUSE } from './host.js';
import { type StoredRun, writeRun } from './job-records.js';

/** An app that closes waits about a second for a record that only informs. */
const WRITES_WHILE_CLOSING = 4;

/** Which run it is. With `attempt`, another replica runs it again if its record shows no end. */
export type RunPlan = Pick<StoredRun, 'name' | 'schedule' | 'tick' | 'nextDue' | 'attempt'>;

/** Runs a job's body once, under a lock that is already held, and keeps the job's record up to date. */
export class RecordedRun {
  private readonly retriable: boolean;
  private lock: Lock | undefined;
  private began = false;
  private duration = 0;

  constructor(
    private readonly host: JobHost,
    readonly plan: RunPlan,
  ) {
    this.retriable = plan.attempt !== undefined;
  }

  async execute(lock: Lock, body: () => unknown): Promise<unknown> {
    const { engine, context } = this.host;
    const { name, tick, attempt = 1 } = this.plan;
    const current: { run?: JobRun } = { run: { name, tick, attempt } };
    const startedAt = engine.clock.now();
    let outcome: StoredRun['outcome'] = 'failed';
    const end = (): Promise<unknown> => {
      this.duration = Math.round(engine.clock.now() - startedAt);
      return this.record(outcome);
    };
    const lost = (): void => void end();
    this.lock = lock;
    const started = this.record('running');
    if (this.retriable) {
      const failure = await started;
      if (failure) throw failure;
      lock.signal.throwIfAborted();
      // A body that hangs after `maxHold` or a forced release must not look like one whose replica died.
      lock.signal.addEventListener('abort', lost);
    }
    this.began = true;
    try {
      const result = await context.run(current, body);
      outcome = 'succeeded';
      return result;
    } finally {
      delete current.run;
      // Ahead of the release, or the run would look interrupted.
      const ended = end();
      if (this.retriable) {
        await ended;
        lock.signal.removeEventListener('abort', lost);
      }
    }
  }

  /** The body has returned, and its lock has held. */
  succeeded(): void {
    this.host.engine.events.emit({ type: 'job-ran', ...this.facts() });
  }

  failed(error: unknown): void {
    // A run whose body never began records no end, so that it is retried.
    if (this.began) void this.record('failed');
    this.host.engine.events.emit({ type: 'job-failed', ...this.facts(), error });
  }

  private facts(): { job: string; tick: number; attempt: number; duration: number } {
    const { name, tick, attempt = 1 } = this.plan;
    return { job: name, tick, attempt, duration: this.duration };
  }

  /** Gives the reason if the record could not be written. It never rejects, since most callers do not wait. */
  private async record(outcome: StoredRun['outcome']): Promise<Error | undefined> {
    const { host, plan, retriable } = this;
    const { registry, clock } = host.engine;
    // A run that the shutdown has cut short is left as it is, for another replica to run again.
    if (retriable && host.state === 'closed' && this.lock?.signal.aborted) return;
    const run = {
      ...plan,
      replica: REPLICA,
      outcome,
      duration: outcome === 'running' ? null : this.duration,
    };
    const ttl = Math.max((plan.nextDue ?? 0) - plan.tick, 0) + MEMORY;
    const giveUpAt = clock.now() + PATIENCE;
    const retries = (error: unknown, attempts: number): boolean => {
      const { permanent } = ((error as Error).cause ?? {}) as StoreFailure;
      if (permanent || host.state === 'closed' || clock.now() >= giveUpAt) return false;
      return host.state === 'open' || retriable || attempts <= WRITES_WHILE_CLOSING;
    };
    const written = persist(clock, () => writeRun(registry, run, ttl), { pause: RETRY_PAUSE, retries });
    return host.track(written).then(() => undefined, toError);
  }
}
