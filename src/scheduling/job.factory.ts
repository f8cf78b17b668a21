import { parseDuration } from '../../lib/duration.js';
import type { LockEngine } from '../../lib/engine/engine.js';
import { LockUsageError } from '../../lib/errors.js';
import { IntervalTrigger } from '../../lib/jobs/interval-trigger.js';
import { parseJobOptions, ZONE_OPTIONS } from '../../lib/jobs/job-options.js';
import type { JobDefinition } from '../../lib/jobs/job.js';
import type { Scheduler } from '../../lib/jobs/scheduler.js';
import { Ticker } from '../../lib/jobs/ticker.js';
import { findAppName } from './app-name.js';
import { CronJobTrigger } from './cron-job.trigger.js';
import { callMethod, type JobDeclaration, type Runner } from './declaration.js';
import type { Found } from './job.explorer.js';
import { type NestRegistry, scheduleOf } from './nest-schedule.js';

interface Context {
  readonly engine: LockEngine;
  readonly scheduler: Scheduler;
  readonly registries: NestRegistry[];
  readonly warn: (message: string) => unknown;
}

/** Checks a `@SingletonCron` and gives its job to the scheduler. */
export class JobFactory {
  private readonly app = findAppName();

  constructor(private readonly context: Context) {}

  create(found: Found<JobDeclaration>): Runner {
    const { declaration, instance, title } = found;
    const { engine, scheduler } = this.context;
    // A @Cron has its own zone.
    const zoneOptions = declaration.expression === undefined && scheduleOf(declaration) ? [] : ZONE_OPTIONS;
    const options = parseJobOptions('@SingletonCron', declaration.options, ['name', ...zoneOptions]);
    const name = declaration.nameFor(instance);
    const body = (): unknown => callMethod(instance, declaration.property);
    const { runner, trigger } = scheduler.define({
      ...options,
      name,
      body,
      app: declaration.hasDefaultName() ? this.app : undefined,
      terms: engine.terms({ ...declaration.locked.options, name }, title),
      createTrigger: this.triggerFor(found, options),
    });
    const isFired = trigger instanceof CronJobTrigger || trigger instanceof IntervalTrigger;
    return {
      isCalling: () => runner.lock !== undefined && runner.lock === engine.current(),
      fired: () => isFired && trigger.fire(body),
    };
  }

  /** A job that is disabled needs no schedule that can run. */
  private triggerFor(
    { declaration, title }: Found<JobDeclaration>,
    { catchUp, disabled }: { catchUp: boolean; disabled: boolean },
  ): JobDefinition['createTrigger'] {
    const { scheduler, registries, warn } = this.context;
    const { timetables } = scheduler;
    const { expression, options } = declaration;
    const schedule = scheduleOf(declaration);
    if (!schedule) {
      if (disabled) return () => undefined;
      if (expression === undefined) {
        throw new LockUsageError(
          "it has no schedule. Give @SingletonCron an expression such as '0 2 * * *', and check that any variable " +
            'behind it is set. Or put it next to one @Cron or one @Interval.',
        );
      }
      const timetable = timetables.get(expression, options);
      return (job) => new Ticker(job, timetable, { catchUp });
    }

    if (expression !== undefined) {
      throw new LockUsageError('it has two schedules. Leave out the expression, or @Cron or @Interval.');
    }
    if (registries.length === 0)
      warn(`${title} will not run: its @Cron or @Interval needs ScheduleModule.forRoot().`);
    if ('time' in schedule) {
      // Checked here, since ScheduleModule's own error would not name the method.
      if (typeof schedule.time !== 'object' && !disabled && !schedule.disabled)
        timetables.get(schedule.time, schedule);
      return (job) => new CronJobTrigger(job, schedule, { title, registries, timetables, catchUp });
    }
    if (catchUp)
      throw new LockUsageError('catchUp needs a cron expression: an @Interval has no fixed times.');
    if (disabled) return () => undefined;
    const period = parseDuration('@Interval', schedule.period, { min: 1 });
    return (job) => new IntervalTrigger(job, period);
  }
}
