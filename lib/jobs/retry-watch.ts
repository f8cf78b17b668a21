import type { Alarm } from './agenda.js';
import { type JobHost, PATIENCE, RETRY_PAUSE } from './host.js';
import { jobKey, readRun } from './job-records.js';
import type { JobRunner, JobTask } from './job-runner.js';
import { isPaused } from './pauses.js';

/** Follows a run of a job with `retryInterrupted` until it has ended, and runs it again if its replica dies. */
export class RetryWatch implements Alarm {
  readonly keepsAlive = false;
  /** A tick that has been claimed, and until when it may still start. */
  private expected = { tick: 0, until: 0 };
  private watching = false;

  constructor(
    private readonly host: JobHost,
    private readonly task: JobTask,
    private readonly runner: JobRunner,
    private readonly isOn: () => boolean,
  ) {}

  /** Looks for a run that was interrupted before this process started. */
  start(): void {
    this.checkIn(0);
  }

  stop(): void {
    this.host.agenda.clear(this);
  }

  /** Some replica has claimed this tick. If it dies, its lock is not free before a lease has passed. */
  expect(tick: number, until: number): void {
    this.expected = { tick, until: Math.min(until, this.host.storeClock.now() + PATIENCE) };
    if (!this.watching) this.checkIn(this.task.terms.lease);
  }

  ring(): void {
    const checked = this.host.track(this.check().catch(() => 4 * RETRY_PAUSE));
    void checked.then((delay) => this.checkIn(delay));
  }

  private checkIn(delay: number): void {
    const { agenda, storeClock } = this.host;
    this.watching = delay < Infinity && this.isOn();
    if (this.watching) agenda.set(this, storeClock.now() + delay);
  }

  /** Gives how soon to check again. */
  private async check(): Promise<number> {
    const { engine, storeClock } = this.host;
    const { name, terms } = this.task;
    const run = await readRun(engine.registry, name);
    const lastTick = run?.tick ?? 0;
    if (!this.runner.mayRetry(run)) {
      const { tick, until } = this.expected;
      return lastTick < tick && storeClock.now() < until + terms.lease ? terms.lease : Infinity;
    }
    const [holder] = (await engine.registry.inspect(jobKey(name)))?.holders ?? [];
    if (holder) return Math.max(holder.remaining, RETRY_PAUSE);
    if ((await isPaused(engine.registry, name)) || !this.isOn()) return Infinity;
    await this.runner.retry();
    return RETRY_PAUSE;
  }
}
