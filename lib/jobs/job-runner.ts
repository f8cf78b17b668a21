import { LockBusyError, LockUnavailableError } from '../errors.js';
import type { Lock } from '../lock.js';
import { persist } from '../support/persist.js';
import type { Terms } from '../terms.js';
import { type JobHost, RETRY_PAUSE } from './host.js';
import { jobKey, rankOf, readRun, type StoredRun } from './job-records.js';
import type { JobReporter } from './job-reporter.js';
import { isPaused } from './pauses.js';
import { RecordedRun, type RunPlan } from './recorded-run.js';
import type { DueTick, Timetable } from './timetable.js';

/** How long a tick waits for the job's lock: the release of a run that has just ended may still be on its way. */
const GRACE = 200;

/** What a job does, whatever its schedule. */
export interface JobTask {
  readonly name: string;
  readonly terms: Terms;
  readonly retryInterrupted: number;
  readonly body: () => unknown;
}

/** What came of a run that has started. */
interface Result {
  readonly plan: RunPlan;
  readonly failure?: { error: unknown };
}

/** Starts the runs of one job under its lock: ticks that this replica has won, retries, and runs by hand. */
export class JobRunner {
  /** The lock of the run that is going on here. */
  lock: Lock | undefined;
  private endedAt = 0;

  constructor(
    private readonly host: JobHost,
    private readonly task: JobTask,
    private readonly reporter: JobReporter,
  ) {}

  /** Whether a run of this process has been going on at `moment` or since. */
  wasRunningAt(moment: number): boolean {
    return this.lock !== undefined || moment <= this.endedAt;
  }

  /** Runs the tick or reports it as skipped, since no other replica will. Never rejects. */
  async runTick(due: DueTick): Promise<void> {
    const { host, reporter } = this;
    const retries = (error: unknown): boolean => {
      if (host.state === 'closed' || host.storeClock.now() >= due.giveUpAt) return false;
      if (!(error instanceof LockUnavailableError))
        return error instanceof LockBusyError && host.state === 'open';
      reporter.delayed(due, error);
      return true;
    };
    try {
      await persist(host.engine.clock, () => this.tryTick(due), { pause: RETRY_PAUSE, retries });
    } catch (error) {
      if (error instanceof LockBusyError) reporter.skipped(due.tick.at, 'overlap');
      else reporter.skipped(due.tick.at, 'unavailable', error);
    }
  }

  /** Runs the job now. Rejects if it could not start, and with what the body throws. */
  async runByHand(timetable: Timetable | undefined): Promise<void> {
    let retry: RunPlan | undefined;
    const result = await this.underLock(
      this.task.terms.wait,
      async () => (retry = await this.planRetry()) ?? this.planByHand(timetable),
    );
    if (retry) return this.runByHand(timetable);
    if (result?.failure) throw result.failure.error;
  }

  /** Runs the last run again if it was interrupted. Rejects if that could not be found out. */
  async retry(): Promise<void> {
    await this.underLock(0, () => this.planRetry());
  }

  /** Whether a run is owed a retry if it never ends. */
  mayRetry(run: StoredRun | undefined): run is StoredRun & { attempt: number } {
    return run?.outcome === 'running' && (run.attempt ?? Infinity) <= this.task.retryInterrupted;
  }

  private async tryTick(due: DueTick): Promise<void> {
    const { registry } = this.host.engine;
    const { name, retryInterrupted } = this.task;
    const tick = due.tick.at;
    // After the claim, so that only one replica asks, and `catchUp` does not count a paused tick as missed.
    if (await isPaused(registry, name)) return this.reporter.skipped(tick, 'paused');

    const nextDue = due.timetable.next(tick)?.at ?? null;
    const wait = Math.min(GRACE, Math.ceil(((nextDue ?? Infinity) - tick) / 4));
    const plan = {
      name,
      schedule: due.timetable.text,
      tick,
      nextDue,
      attempt: retryInterrupted ? 1 : undefined,
    };
    try {
      const first = await this.underLock(wait, async () => (await this.planRetry()) ?? plan);
      if (first?.plan === plan) return;
    } catch (error) {
      // Around a failure, a busy lock may be one whose release is late, or a store that grants nothing yet.
      const overlaps =
        error instanceof LockBusyError && !due.failure && (await registry.inspect(jobKey(name)));
      if (!overlaps) throw error;
      return this.reporter.skipped(tick, 'overlap');
    }
    // A retry went first, and the job may have been paused meanwhile.
    if (this.host.storeClock.now() < due.giveUpAt) return this.tryTick(due);
    this.reporter.skipped(tick, 'overlap');
  }

  private async planByHand(timetable: Timetable | undefined): Promise<RunPlan> {
    const { engine, storeClock } = this.host;
    const { name } = this.task;
    const [last, time] = await Promise.all([readRun(engine.registry, name), storeClock.read()]);
    // Later than the last run, whose record it must replace.
    const tick = Math.max(time, last ? rankOf(last) + 1 : 0);
    return { name, tick, schedule: timetable?.text ?? 'by hand', nextDue: timetable?.next(tick)?.at ?? null };
  }

  /**
   * To be called under the lock: a run that is still recorded as running has then lost it. Its retry goes before any
   * other run, whose record would hide it.
   */
  private async planRetry(): Promise<RunPlan | undefined> {
    const { registry, events } = this.host.engine;
    const run = this.task.retryInterrupted ? await readRun(registry, this.task.name) : undefined;
    if (!this.mayRetry(run) || (await isPaused(registry, run.name))) return undefined;
    const { name, schedule, tick, nextDue, attempt, replica } = run;
    events.emit({ type: 'job-interrupted', job: name, tick, attempt, replica });
    return { name, schedule, tick, nextDue, attempt: attempt + 1 };
  }

  /** Takes the lock, and runs what `choose` then gives. Rejects only if no run started. */
  private async underLock(
    wait: number,
    choose: () => Promise<RunPlan | undefined>,
  ): Promise<Result | undefined> {
    const { host } = this;
    const { name, terms, body } = this.task;
    let run: RecordedRun | undefined;
    const locked = async (lock: Lock): Promise<unknown> => {
      const plan = await choose();
      if (!plan) return;
      if (host.state === 'closed') throw new LockUnavailableError('The app is shutting down.', [], 'closed');
      run = new RecordedRun(host, plan);
      this.lock = lock;
      try {
        return await run.execute(lock, body);
      } finally {
        if (this.lock === lock) this.lock = undefined;
        this.endedAt = host.storeClock.now();
      }
    };

    try {
      await host.engine.withTerms(jobKey(name), locked, { ...terms, wait, lasting: true });
      run?.succeeded();
      return run && { plan: run.plan };
    } catch (error) {
      if (!run) throw error;
      run.failed(error);
      return { plan: run.plan, failure: { error } };
    }
  }
}
