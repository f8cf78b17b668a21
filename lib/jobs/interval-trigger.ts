import type { Job } from './job.js';
import { persist } from './persist.js';
import type { Trigger } from './ticker.js';
import { everyPeriod, type Tick, type Timetable } from './timetable.js';

/** How much less than its period may lie between two firings of a timer, by the store's clock. */
const JITTER = 10;

/** Lets someone else's interval timer run a job, in the periods in which no replica's timer has yet. */
export class IntervalTrigger implements Trigger {
  private readonly timetable: Timetable;
  private stopped = true;
  private last: Tick | undefined;

  constructor(
    private readonly job: Job,
    private readonly period: number,
  ) {
    this.timetable = everyPeriod(period);
  }

  start(): void {
    this.stopped = false;
  }

  stop(): void {
    this.stopped = true;
  }

  /** Nobody tells us when the timer is cleared, but then it stops firing. */
  active(): Timetable | undefined {
    const silentFor = this.job.host.clock.now() - (this.last?.at ?? Infinity);
    return this.stopped || silentFor > 3 * this.period ? undefined : this.timetable;
  }

  /** Resolves when the attempt is over, and never rejects. */
  async fire(): Promise<void> {
    if (this.stopped) return;
    const { job } = this;
    const { clock } = job.host;
    const firedAt = Date.now();
    let storeTime;
    try {
      storeTime = await persist(() => clock.read());
    } catch (error) {
      if (!this.stopped) job.skip(this.tickFor(firedAt + clock.offset), error);
      return;
    }
    if (this.stopped) return;
    await job.attempt(this.timetable, this.tickFor(Math.min(firedAt + clock.offset, storeTime)));
  }

  private tickFor(time: number): Tick {
    const around = (moment: number): Tick => this.timetable.next(moment - this.period) as Tick;
    // A timer that fires on the edge between periods must not hit one of them twice and the next not at all.
    const tick = around(time);
    return (this.last = tick.at === this.last?.at ? around(time + JITTER) : tick);
  }
}
