import { Inject, Injectable } from '@nestjs/common';
import type { JobRun } from '../../lib/jobs/host.js';
import type { JobOptions } from '../../lib/jobs/job-options.js';
import type { JobInfo, Scheduler } from '../../lib/jobs/scheduler.js';
import { SharedBetweenBuilds } from '../shared-between-builds.js';
import { JOB_SCHEDULER } from './constants.js';

/** Adds jobs at run time, and runs, pauses and lists them and those of `@SingletonCron`. */
@SharedBetweenBuilds('JobService')
@Injectable()
export class JobService {
  /** @internal */
  constructor(@Inject(JOB_SCHEDULER) private readonly scheduler: Scheduler) {}

  /**
   * Schedules `fn` in this process, with the guarantees of `@SingletonCron`. Call it on every replica that should
   * take ticks, and again after a restart: the store does not keep the function.
   *
   * @throws LockUsageError if this process has a job of that name, or the expression or an option is wrong.
   * @example
   * ```ts
   * await jobs.add(`invoice:${tenant.id}`, tenant.cron, () => this.invoice(tenant), { timeZone: tenant.zone });
   * ```
   */
  add(name: string, expression: string, fn: () => unknown, options?: JobOptions): Promise<void> {
    return new Promise((resolve) => resolve(this.scheduler.add(name, expression, fn, options)));
  }

  /**
   * Takes an added job out of this process, and gives whether there was one. A run that has begun goes on.
   *
   * @throws LockUsageError for a `@SingletonCron`. Pause it instead.
   */
  remove(name: string): Promise<boolean> {
    return new Promise((resolve) => resolve(this.scheduler.remove(name)));
  }

  /**
   * Runs a job now, in this process and under the job's lock, and records the run. It uses up no tick, and also works
   * while the job is paused. Rejects with what the job throws.
   *
   * @throws LockBusyError if another run does not end within the job's `wait`.
   * @throws LockUsageError if this process has no such job.
   */
  run(name: string): Promise<void> {
    return this.scheduler.run(name);
  }

  /**
   * Stops a job's ticks on every replica, also after restarts, until `resume`. A run that has begun goes on. Gives
   * `false` if it was paused already.
   *
   * @throws LockUnavailableError if the store failed. Call it again.
   */
  pause(name: string): Promise<boolean> {
    return this.scheduler.pause(name);
  }

  /**
   * Lets a paused job run again from its next tick. Gives `false` if it was not paused.
   *
   * @throws LockUnavailableError if the store failed. Call it again.
   */
  resume(name: string): Promise<boolean> {
    return this.scheduler.resume(name);
  }

  /** The jobs of this process, and all others that have run or are paused, by name, with their last and next run. */
  list(): Promise<JobInfo[]> {
    return this.scheduler.list();
  }

  /** The run that this code is part of, or `undefined` outside one. A direct call of a job's method is not a run. */
  current(): JobRun | undefined {
    return this.scheduler.current();
  }
}
