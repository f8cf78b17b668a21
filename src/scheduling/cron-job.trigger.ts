import type { CronTimetables } from '../../lib/jobs/cron-timetable.js';
import { Ticker, type TickerOptions } from '../../lib/jobs/ticker.js';
import { onceAt, type Timetable } from '../../lib/jobs/timetable.js';
import type { Trigger, TriggerTarget } from '../../lib/jobs/trigger.js';
import { naming } from '../lock.interceptor.js';
import type { NestCron, NestCronJob, NestCronTime, NestRegistry } from './nest-schedule.js';

/** A new time is noticed when it first fires, which may be this long after its tick. */
const NOTICE = 2000;

function timetableOf(time: NestCronTime, timetables: CronTimetables): Timetable {
  if (typeof time.source !== 'string') return onceAt(Number(time.source));
  // From a date that it gives, since each version of `cron` keeps and reads zones and offsets in its own way.
  const { zoneName, offset } = time.sendAt();
  return timetables.get(
    time.source,
    zoneName.startsWith('UTC') ? { utcOffset: offset } : { timeZone: zoneName },
  );
}

/**
 * Runs the ticks of a `@Cron`. Its `CronJob` says whether the job is on and at what times, so `SchedulerRegistry`
 * controls it as ever. But the `CronJob` fires by this process's clock, so a `Ticker` decides when a tick is due.
 */
export class CronJobTrigger implements Trigger {
  /** Several if ScheduleModule was imported more than once. With each, the `lastDate` that it last fired with. */
  private readonly cronJobs = new Map<NestCronJob, unknown>();
  private firing: NestCronJob | undefined;
  private followed: NestCronTime | undefined;
  private ticker: Ticker | undefined;
  private state: 'new' | 'started' | 'stopped' = 'new';

  constructor(
    private readonly job: TriggerTarget,
    private readonly cron: NestCron,
    private readonly context: {
      title: string;
      registries: NestRegistry[];
      timetables: CronTimetables;
      catchUp: boolean;
    },
  ) {}

  start(): void {
    this.state = 'started';
    this.findCronJobs();
    for (const cronJob of this.cronJobs.keys()) this.cronJobs.set(cronJob, cronJob.lastDate() ?? undefined);
    try {
      naming(this.context.title, () => this.follow({ catchUp: this.context.catchUp }));
    } catch (error) {
      // A job that is off may have a time that never comes, until `setTime` gives it another.
      if (!this.cron.disabled) throw error;
    }
  }

  stop(): void {
    this.state = 'stopped';
    this.ticker?.stop();
  }

  active(): Timetable | undefined {
    return this.ticker?.active();
  }

  /** Resolves when the run is over, for `waitForCompletion`. `fireOnTick()` by hand is a direct call, not a tick. */
  async fire(callDirectly: () => unknown): Promise<unknown> {
    // It can be fired by hand before the start, and in a process that takes no ticks.
    if (this.state === 'new' && !this.findCronJobs()) return;
    const timed = this.firedByTimer();
    if (!timed) return callDirectly();
    if (this.state !== 'started') return;
    this.followChange();
    this.ticker?.ring();
    await this.ticker?.settled();
    // With waitForCompletion, its timer may have fired meanwhile without calling us.
    this.cronJobs.set(timed, timed.lastDate());
  }

  /** The `CronJob` whose timer is firing, if any. Only its timer sets a new `lastDate`. */
  private firedByTimer(): NestCronJob | undefined {
    for (const [cronJob, lastDate] of this.cronJobs) {
      if ((cronJob.lastDate() ?? undefined) === lastDate) continue;
      this.cronJobs.set(cronJob, cronJob.lastDate());
      // After a missed deadline, one timer fires it twice in a row with the same `lastDate`.
      this.firing = cronJob;
      void Promise.resolve().then(() => (this.firing = undefined));
      break;
    }
    return this.firing;
  }

  /** Gives whether ScheduleModule has registered any. */
  private findCronJobs(): boolean {
    for (const registry of this.context.registries) {
      for (const [name, cronJob] of registry.getCronJobs()) {
        if (this.cron.isNamed(name) && !this.cronJobs.has(cronJob)) this.cronJobs.set(cronJob, undefined);
      }
    }
    return this.cronJobs.size > 0;
  }

  private isOn(): boolean {
    if (this.followChange()) return false;
    return [...this.cronJobs.keys()].some((cronJob) => {
      const { source } = cronJob.cronTime;
      // A job for one date switches itself off when it fires.
      const firedForGood = typeof source === 'object' && Number(cronJob.lastDate()) >= Number(source);
      return (cronJob.isActive ?? cronJob.running) || firedForGood;
    });
  }

  /** Gives whether `setTime` has been called. */
  private followChange(): boolean {
    if (this.currentTime() === this.followed) return false;
    try {
      this.follow({ catchUp: false, lookBack: NOTICE });
    } catch (error) {
      this.job.reporter.skipped(this.job.host.storeClock.now(), 'unavailable', error);
    }
    return true;
  }

  private currentTime(): NestCronTime | undefined {
    const [first] = this.cronJobs.keys();
    return first?.cronTime;
  }

  private follow(options: TickerOptions): void {
    this.ticker?.stop();
    this.followed = this.currentTime();
    if (!this.followed || this.state === 'stopped') return;
    const timetable = timetableOf(this.followed, this.context.timetables);
    this.ticker = new Ticker(this.job, timetable, { ...options, isOn: () => this.isOn() });
    this.ticker.start();
  }
}
