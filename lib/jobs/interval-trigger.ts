import { toError } from '../errors.js';
import type { Alarm } from './agenda.js';
import { PATIENCE, RETRY_PAUSE } from './host.js';
import { MOST_MISSED } from './tick-queue.js';
import { everyPeriod, type Tick, type Timetable } from './timetable.js';
import type { Trigger, TriggerTarget } from './trigger.js';

/** How much less than its period may lie between two firings of a timer, by the store's clock. */
const JITTER = 10;

/** Lets someone else's interval timer run a job, in the periods in which no replica's timer has yet. */
export class IntervalTrigger implements Trigger, Alarm {
  readonly keepsAlive = false;
  private readonly timetable: Timetable;
  private state: 'new' | 'started' | 'stopped' = 'new';
  /** When the timer fired, for firings that wait for the store to tell its time. */
  private readonly firings: { mark: number; failure?: Error }[] = [];
  private lastMark = Infinity;
  private last: Tick | undefined;

  constructor(
    private readonly job: TriggerTarget,
    private readonly period: number,
  ) {
    this.timetable = everyPeriod(period);
  }

  start(): void {
    this.state = 'started';
  }

  stop(): void {
    this.state = 'stopped';
    this.job.host.agenda.clear(this);
  }

  /** Nobody tells us when the timer is cleared, but then it stops firing. */
  active(): Timetable | undefined {
    const silentFor = this.job.host.storeClock.mark() - this.lastMark;
    return this.state === 'stopped' || silentFor > 3 * this.period ? undefined : this.timetable;
  }

  /** Resolves when the tick is over or has been put off, and never rejects. */
  async fire(): Promise<void> {
    if (this.state !== 'started') return;
    const { storeClock, scope } = this.job.host;
    this.lastMark = storeClock.mark();
    this.firings.splice(MOST_MISSED, Infinity, { mark: this.lastMark });
    await scope.runInAsyncScope(() => this.check());
  }

  ring(): void {
    void this.check();
  }

  private async check(): Promise<void> {
    const { timetable, period, firings } = this;
    const { storeClock } = this.job.host;
    const askedAt = storeClock.mark();
    const storeTime = await storeClock.read().catch((error: unknown) => this.failed(toError(error)));
    if (storeTime === undefined) return;
    // A later firing has a question of its own under way.
    const answered = firings.splice(0, firings.filter(({ mark }) => mark <= askedAt).length);
    const ticks = answered.map(({ mark, failure }) => {
      const time = Math.min(storeClock.timeOf(mark), storeTime);
      return { timetable, failure, tick: this.tickFor(time), giveUpAt: time + Math.min(period, PATIENCE) };
    });
    await this.job.queue.add(ticks);
  }

  private failed(error: Error): undefined {
    const { host, reporter } = this.job;
    const latest = this.firings.at(-1);
    if (!latest || this.state !== 'started') return;
    for (const firing of this.firings) firing.failure = error;
    reporter.delayed({ tick: this.periodOf(host.storeClock.timeOf(latest.mark)) }, error);
    host.agenda.set(this, host.storeClock.now() + RETRY_PAUSE);
  }

  private tickFor(time: number): Tick {
    // A timer that fires on the edge between periods must not hit one of them twice and the next not at all.
    const tick = this.periodOf(time);
    return (this.last = tick.at === this.last?.at ? this.periodOf(time + JITTER) : tick);
  }

  private periodOf(time: number): Tick {
    return this.timetable.next(time - this.period) as Tick;
  }
}
