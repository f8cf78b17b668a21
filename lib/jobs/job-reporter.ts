import { toError } from '../errors.js';
import type { EventBus, SkipReason } from '../events.js';
import type { DueTick } from './timetable.js';

/** Emits the events about the ticks of one job that do not run on time. */
export class JobReporter {
  private lastDelayed: number | undefined;

  constructor(
    private readonly events: EventBus,
    private readonly job: string,
  ) {}

  /** Notes that the store has failed a tick. Each tick is reported once, however often it is tried. */
  delayed(due: Pick<DueTick, 'tick' | 'failure'>, cause: unknown): void {
    const error = (due.failure = toError(cause));
    const tick = due.tick.at;
    if (tick === this.lastDelayed) return;
    this.lastDelayed = tick;
    this.events.emit({ type: 'job-delayed', job: this.job, tick, error });
  }

  skipped(tick: number, reason: SkipReason, cause?: unknown): void {
    const error = cause === undefined ? {} : { error: toError(cause) };
    this.events.emit({ type: 'job-skipped', job: this.job, tick, reason, ...error });
  }
}
