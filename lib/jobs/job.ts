import type { AsyncResource } from 'node:async_hooks';
import type { LockEngine } from '../engine/engine.js';
import { now } from '../support/clock.js';
import type { Counter } from '../support/counter.js';
import { LockBusyError, toError } from '../errors.js';
import type { SkipReason } from '../events.js';
import type { Lock } from '../lock.js';
import type { Terms } from '../terms.js';
import { type Claim, Claims, REPLICA, retention } from './claims.js';
import { jobKey, type JobRecord, writeRun } from './job-records.js';
import { persist } from './persist.js';
import type { StoreClock } from './store-clock.js';
import type { Tick, Timetable } from './timetable.js';

/** How long a tick waits for the job's lock: the release of a run that has just ended may still be on its way. */
const GRACE = 200;

/** What the jobs of one app share. */
export interface JobHost {
  readonly engine: LockEngine;
  readonly clock: StoreClock;
  /** Ticks start in it, so that a body never inherits the async context of whoever set its timer. */
  readonly scope: AsyncResource;
  /** What closing waits for. */
  readonly work: Counter;
  warn(message: string): void;
}

export interface JobDefinition {
  readonly name: string;
  /** Differs between jobs that only share a name. */
  readonly fingerprint: string;
  readonly terms: Terms;
  readonly body: () => unknown;
}

/** Claims ticks, runs those it wins under the job's lock, and reports what came of them. */
export class Job {
  readonly name: string;
  readonly claims: Claims;
  /** The lock of the tick that is running here. */
  lock: Lock | undefined;
  private endedAt = 0;
  private warned = false;

  constructor(
    readonly host: JobHost,
    private readonly definition: JobDefinition,
  ) {
    this.name = definition.name;
    this.claims = new Claims(host.engine.registry, definition.name, definition.fingerprint);
  }

  /** Runs the tick unless another replica has it. Never rejects: gives `false` if the store failed it. */
  async attempt(timetable: Timetable, tick: Tick): Promise<boolean> {
    // From the claim on, since no other replica will run a tick that this one has won.
    this.host.work.add();
    try {
      const claim = await this.claims.take(timetable, tick);
      if (claim === 'won') await this.run(timetable, tick);
      else this.checkRival(claim);
      return true;
    } catch (error) {
      this.skip(tick, error);
      return error instanceof LockBusyError;
    } finally {
      this.host.work.done();
    }
  }

  /** Reports a tick that was not looked at until the next was due, unless another replica took it. */
  async forfeit(timetable: Timetable, tick: Tick): Promise<void> {
    const wasRunning = this.lock !== undefined || tick.at <= this.endedAt;
    if ((await this.claims.take(timetable, tick).catch(() => undefined)) !== 'won') return;
    this.reportSkipped(tick, { reason: wasRunning ? 'overlap' : 'stalled' });
  }

  skip(tick: Tick, cause: unknown): void {
    this.reportSkipped(
      tick,
      cause instanceof LockBusyError
        ? { reason: 'overlap' }
        : { reason: 'unavailable', error: toError(cause) },
    );
  }

  private reportSkipped({ at }: Tick, why: { reason: SkipReason; error?: Error }): void {
    this.host.engine.events.emit({ type: 'job-skipped', job: this.name, tick: at, ...why });
  }

  /** Rejects only if the body did not start. */
  private async run(timetable: Timetable, tick: Tick): Promise<void> {
    const { engine, clock } = this.host;
    const { name, terms, body } = this.definition;
    const nextDue = timetable.next(tick.at)?.at ?? null;
    const writes: Promise<unknown>[] = [];
    let startedAt: number | undefined;
    let duration = 0;

    const record = (outcome: JobRecord['outcome']): void => {
      const run = { name, schedule: timetable.text, tick: tick.at, nextDue, replica: REPLICA, outcome };
      const write = (): Promise<unknown> =>
        writeRun(
          engine.registry,
          { ...run, duration: outcome === 'running' ? null : duration },
          retention(timetable, tick),
        );
      // The outcome is an event too, so a run does not fail for want of its record.
      writes.push(persist(write).catch(() => undefined));
    };
    const locked = async (lock: Lock): Promise<unknown> => {
      this.lock = lock;
      startedAt = now();
      record('running');
      let outcome: JobRecord['outcome'] = 'failed';
      try {
        const result = await body();
        outcome = 'succeeded';
        return result;
      } finally {
        duration = Math.round(now() - startedAt);
        if (this.lock === lock) this.lock = undefined;
        this.endedAt = clock.now();
        // Ahead of the release, or the run would look interrupted for a moment.
        record(outcome);
      }
    };

    const wait = Math.min(GRACE, Math.ceil(((nextDue ?? Infinity) - tick.at) / 4));
    try {
      await engine.withTerms(jobKey(name), locked, { ...terms, wait, lasting: true });
      engine.events.emit({ type: 'job-ran', job: name, tick: tick.at, duration });
    } catch (error) {
      if (startedAt === undefined) throw error;
      record('failed');
      engine.events.emit({ type: 'job-failed', job: name, tick: tick.at, duration, error });
    }
    await Promise.all(writes);
  }

  private checkRival({ fingerprint, replica }: Claim): void {
    if (this.warned || fingerprint === this.definition.fingerprint) return;
    this.warned = true;
    this.host.warn(
      `A tick of the job ${JSON.stringify(this.name)} was taken by different code, on ${JSON.stringify(replica)}. ` +
        'That is normal during a deploy. If it is another app, the two are taking ticks from each other: ' +
        'give each job its own name, or each app its own prefix.',
    );
  }
}
