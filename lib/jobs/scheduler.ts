import type { LockEngine } from '../engine/engine.js';
import { LockUnavailableError, LockUsageError } from '../errors.js';
import { parseName } from '../option-checks.js';
import type { Campaign } from './campaign.js';
import { CronTimetables } from './cron-timetable.js';
import { JobHost, type JobRun } from './host.js';
import { type JobOptions, parseJobOptions, ZONE_OPTIONS } from './job-options.js';
import { byName, type JobRecord, listRuns } from './job-records.js';
import { Job, type JobDefinition } from './job.js';
import { pausedJobs, pauseJob, resumeJob } from './pauses.js';
import { Ticker } from './ticker.js';

/** Names the locks of all added jobs in events and metrics, where a name for each tenant would crowd out the rest. */
const ADDED_LOCK_NAME = 'JobService.add';

/** A job that has no run on record. */
export interface JobWithoutRun {
  name: string;
  /** The cron expression and its zone, or the interval. `null` if the job is off or unknown in this process. */
  schedule: string | null;
  tick: null;
  /** The next tick, in milliseconds since the epoch, or `null` if there is none. */
  nextDue: number | null;
  replica: null;
  duration: null;
  outcome: null;
  /** Whether the job is paused on all replicas. */
  paused: boolean;
}

/** A job, with its last run if it has one. */
export type JobInfo = JobRecord | JobWithoutRun;

/** A job as this process sees it. Times are milliseconds, and moments count from the epoch. */
export interface JobStatus {
  name: string;
  /** `undefined` while this process takes no ticks of the job. */
  nextDue: number | undefined;
  /** From `nextDue` to the tick after it. */
  period: number | undefined;
}

/** The jobs and leaders of one app. It takes all time from the engine's clock and the store's. */
export class Scheduler {
  readonly timetables: CronTimetables = new CronTimetables();
  private readonly host: JobHost;
  private readonly jobs = new Map<string, Job>();
  private readonly added = new WeakSet<Job>();
  private readonly campaigns: Campaign[] = [];
  private started = false;
  private stopping: Promise<void> | undefined;

  constructor(protected readonly engine: LockEngine) {
    this.host = new JobHost(engine);
  }

  /** Until it is called, jobs run only by hand. Rejects if another app has the default name of a job. */
  async start(): Promise<void> {
    const confirmations = [...this.jobs.values()].flatMap(({ owner }) => owner?.confirm() ?? []);
    for (const outcome of await Promise.allSettled(confirmations)) {
      // A store that is down does not stop the boot. The name is then confirmed before the first claim.
      if (outcome.status === 'rejected' && !(outcome.reason instanceof LockUnavailableError))
        throw outcome.reason;
    }
    if (this.stopping || this.started) return;
    this.started = true;
    for (const job of this.jobs.values()) job.start();
    for (const campaign of this.campaigns) void this.host.track(this.engine.detached(() => campaign.run()));
  }

  /** Takes no more ticks, tells leaders to stop, and waits for what is running, at most for `shutdownTimeout`. */
  stop(): Promise<void> {
    return (this.stopping ??= this.shutDown());
  }

  /** Registers a job with any trigger. It cannot be removed. */
  define(definition: JobDefinition): Job {
    const { name } = definition;
    if (this.jobs.has(name)) {
      throw new LockUsageError(
        `There is already a job named ${JSON.stringify(name)}. Give each job its own name, or remove the old one first.`,
      );
    }
    const job = new Job(this.host, definition);
    this.jobs.set(name, job);
    if (this.started && !this.stopping) job.start();
    return job;
  }

  /** To be called before `start`. */
  addCampaign(campaign: Campaign): void {
    this.campaigns.push(campaign);
  }

  add(name: string, expression: string, body: () => unknown, options: JobOptions = {}): void {
    if (typeof body !== 'function') {
      throw new LockUsageError('add takes a name, a cron expression, a function, then options.');
    }
    const { catchUp, disabled, retryInterrupted } = parseJobOptions('A job', options, ZONE_OPTIONS);
    const { lease, maxHold, wait } = options;
    const timetable = disabled ? undefined : this.timetables.get(expression, options);
    const job = this.define({
      name: nameOf(name),
      terms: this.engine.terms({ name: ADDED_LOCK_NAME, lease, maxHold, wait }),
      retryInterrupted,
      body,
      disabled,
      createTrigger: (target) => timetable && new Ticker(target, timetable, { catchUp }),
    });
    this.added.add(job);
  }

  /** Gives whether there was such a job. */
  remove(name: string): boolean {
    const job = this.jobs.get(nameOf(name));
    if (!job) return false;
    if (!this.added.has(job)) {
      throw new LockUsageError(
        `${JSON.stringify(job.name)} is a @SingletonCron, which cannot be removed. Pause it.`,
      );
    }
    job.stop();
    return this.jobs.delete(job.name);
  }

  async run(name: string): Promise<void> {
    const job = this.jobs.get(nameOf(name));
    if (!job) {
      throw new LockUsageError(
        `This process has no job named ${JSON.stringify(name)}. A job can be run only where it is declared or added.`,
      );
    }
    // Detached, or a job that asks for a run of itself would re-enter its lock and run twice at once.
    await this.host.track(this.engine.detached(() => job.runner.runByHand(job.timetable())));
  }

  pause(name: string): Promise<boolean> {
    return pauseJob(this.engine.registry, name);
  }

  resume(name: string): Promise<boolean> {
    return resumeJob(this.engine.registry, name);
  }

  async list(): Promise<JobInfo[]> {
    const { registry } = this.engine;
    const paused = new Set(await pausedJobs(registry));
    const jobs = new Map<string, JobInfo>((await listRuns(registry, paused)).map((run) => [run.name, run]));
    const now = await this.host.storeClock.read();
    for (const name of new Set([...this.jobs.keys(), ...paused])) {
      const job = jobs.get(name) ?? withoutRun(name, paused.has(name));
      const timetable = this.jobs.get(name)?.timetable();
      // A record tells what was next at its run. The job may have been paused or given another schedule since.
      if (timetable)
        Object.assign(job, { schedule: timetable.text, nextDue: timetable.next(now)?.at ?? null });
      jobs.set(name, job);
    }
    return [...jobs.values()].sort(byName);
  }

  current(): JobRun | undefined {
    return this.host.context.getStore()?.run;
  }

  status(): JobStatus[] {
    return [...this.jobs.values()].map((job) => {
      const timetable = this.started ? job.timetable() : undefined;
      const next = timetable?.next(this.host.storeClock.now());
      const following = next && timetable?.next(next.at);
      return { name: job.name, nextDue: next?.at, period: following && following.at - next.at };
    });
  }

  private async shutDown(): Promise<void> {
    const { host } = this;
    host.state = 'closing';
    for (const job of this.jobs.values()) job.stop();
    for (const campaign of this.campaigns) campaign.stop();
    await this.engine.drain(host.work);
    host.state = 'closed';
    host.agenda.close();
    // Until then it is never collected, and every promise of the process pays for it.
    if (host.work.count === 0) host.context.disable();
  }
}

function nameOf(name: unknown): string {
  return parseName("A job's name", name);
}

function withoutRun(name: string, paused: boolean): JobWithoutRun {
  return {
    name,
    schedule: null,
    tick: null,
    nextDue: null,
    replica: null,
    duration: null,
    outcome: null,
    paused,
  };
}
