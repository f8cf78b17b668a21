import { createHash } from 'node:crypto';
import { parseDuration } from '../../lib/duration.js';
import { LockUsageError } from '../../lib/errors.js';
import { CronTimetables } from '../../lib/jobs/cron-timetable.js';
import { IntervalTrigger } from '../../lib/jobs/interval-trigger.js';
import { Job, type JobHost } from '../../lib/jobs/job.js';
import { Ticker, type Trigger } from '../../lib/jobs/ticker.js';
import { checkOptionNames, parseFlag } from '../../lib/option-checks.js';
import { CronJobTrigger } from './cron-job.trigger.js';
import { callMethod, type JobDeclaration, type Runner } from './declaration.js';
import type { Found } from './job.explorer.js';
import { type NestRegistry, scheduleOf } from './nest-schedule.js';
import type { SingletonCronOptions } from './singleton-cron.decorator.js';

const OPTION_NAMES = 'name catchUp disabled lease maxHold wait'.split(' ');

/** A job with what drives it. */
export interface ScheduledJob extends Runner {
  readonly job: Job;
  readonly trigger: Trigger;
  readonly disabled: boolean;
}

/** Checks a `@SingletonCron` and builds its job. */
export class JobFactory {
  private readonly timetables = new CronTimetables();
  private readonly fingerprints = new Map<unknown, string>();

  constructor(
    private readonly host: JobHost,
    private readonly registries: NestRegistry[],
  ) {}

  create(found: Found<JobDeclaration>): ScheduledJob {
    const { declaration, instance, title } = found;
    const { engine } = this.host;
    const options: SingletonCronOptions = declaration.options;
    // A @Cron has its own zone.
    const zoneOptions =
      declaration.expression === undefined && scheduleOf(declaration) ? [] : ['timeZone', 'utcOffset'];
    checkOptionNames('@SingletonCron', options, [...OPTION_NAMES, ...zoneOptions]);

    const name = declaration.nameFor(instance);
    const job = new Job(this.host, {
      name,
      fingerprint: this.fingerprintOf(instance.constructor),
      terms: engine.terms({ ...declaration.locked.options, name }, title),
      body: () => callMethod(instance, declaration.property),
    });
    return {
      job,
      disabled: parseFlag('disabled', options.disabled ?? false),
      isCalling: () => job.lock !== undefined && job.lock === engine.current(),
      ...this.drive(job, found, parseFlag('catchUp', options.catchUp ?? false)),
    };
  }

  private drive(
    job: Job,
    found: Found<JobDeclaration>,
    catchUp: boolean,
  ): Pick<ScheduledJob, 'trigger' | 'fired'> {
    const { declaration, instance, title } = found;
    const { timetables, registries } = this;
    const schedule = scheduleOf(declaration);
    if (declaration.expression !== undefined) {
      if (schedule)
        throw new LockUsageError('it has two schedules. Leave out the expression, or @Cron or @Interval.');
      return {
        trigger: new Ticker(job, timetables.get(declaration.expression, declaration.options), { catchUp }),
      };
    }
    if (!schedule) {
      throw new LockUsageError(
        "it has no schedule. Give @SingletonCron an expression such as '0 2 * * *', and check that any variable " +
          'behind it is set. Or put it next to one @Cron or one @Interval.',
      );
    }
    if (registries.length === 0) {
      this.host.warn(`${title} will not run: its @Cron or @Interval needs ScheduleModule.forRoot().`);
    }
    if ('time' in schedule) {
      // Now, since ScheduleModule's own error would not name the method.
      if (typeof schedule.time !== 'object') timetables.get(schedule.time, schedule);
      const trigger = new CronJobTrigger(job, schedule, { registries, timetables, catchUp });
      return { trigger, fired: () => trigger.fire(() => callMethod(instance, declaration.property)) };
    }
    if (catchUp)
      throw new LockUsageError('catchUp needs a cron expression: an @Interval has no fixed times.');
    const trigger = new IntervalTrigger(job, parseDuration('@Interval', schedule.period, { min: 1 }));
    return { trigger, fired: () => this.host.scope.runInAsyncScope(() => trigger.fire()) };
  }

  private fingerprintOf(owner: object): string {
    const fingerprint =
      this.fingerprints.get(owner) ??
      createHash('sha256').update(Function.prototype.toString.call(owner)).digest('base64url').slice(0, 8);
    this.fingerprints.set(owner, fingerprint);
    return fingerprint;
  }
}
