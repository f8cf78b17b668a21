import type { Job } from './job.js';
import { persist } from './persist.js';
import { latestTick, type Tick, type Timetable } from './timetable.js';

const HOUR = 3_600_000;
const LONGEST_TIMER = 2 ** 31 - 1;
/** How often it looks while a catch-up is owed, or the store has yet to tell its time. */
const RETRY = 1000;
/** The most ticks that one stall reports. */
const MOST_FORFEITS = 10;

/** What makes a job's ticks come due in this process. */
export interface Trigger {
  start(): void;
  /** No tick is claimed from now on. */
  stop(): void;
  /** Its timetable, while it is on. */
  active(): Timetable | undefined;
}

export interface TickerOptions {
  catchUp: boolean;
  /** Asked at each tick. Whoever decides this also keeps the process alive, so the ticker does not. */
  isOn?: () => boolean;
  /** Ticks from this long before the start, by this process's clock or the store's, still count. */
  lookBack?: number;
}

/**
 * Attempts each tick when the store's clock reaches it. Timers only say when to look, so a replica whose own clock is
 * wrong, or is set while it runs, claims the same ticks at the same time as the others.
 */
export class Ticker implements Trigger {
  private timer: NodeJS.Timeout | undefined;
  private readonly looks = new Set<Promise<void>>();
  private stopped = false;
  /** Ticks up to this moment of the store's clock have been dealt with. */
  private cursor: number | undefined;
  /** The store has never answered, so `cursor` is a moment of this process's clock. */
  private guessing = false;
  private startedAt = 0;
  private owesCatchUp: boolean;

  constructor(
    private readonly job: Job,
    private readonly timetable: Timetable,
    private readonly options: TickerOptions,
  ) {
    this.owesCatchUp = options.catchUp;
  }

  start(): void {
    this.startedAt = Date.now();
    this.wake();
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.timer);
  }

  active(): Timetable | undefined {
    return (this.options.isOn?.() ?? true) && !this.stopped ? this.timetable : undefined;
  }

  /** Attempts the tick that is due, if any. */
  wake(): void {
    const look = this.job.host.scope.runInAsyncScope(() => this.look());
    this.looks.add(look);
    void look.then(() => this.looks.delete(look));
  }

  /** Resolves when the attempts that have begun are over. */
  async settled(): Promise<void> {
    await Promise.all(this.looks);
  }

  private async look(): Promise<void> {
    const { job, timetable } = this;
    const { clock } = job.host;
    const on = this.active() !== undefined;
    const wokeAt = Date.now();
    // Before the store answers: it may be slow, or a test may be turning a fake clock.
    this.arm(clock.now());

    let failure: unknown;
    const storeTime = await persist(() => (this.stopped ? Promise.resolve(0) : clock.read())).catch(
      (error: unknown) => {
        failure = error;
        return Infinity;
      },
    );
    if (this.stopped) return;
    const time = Math.min(wokeAt + clock.offset, storeTime);
    const isFirst = this.cursor === undefined;
    const after = (this.cursor ?? this.origin()) + (this.guessing ? clock.offset : 0);
    this.guessing = !clock.known;
    this.cursor = Math.min(Math.max(after, time), storeTime);
    this.arm(this.cursor);
    if (!on) return;

    const due = latestTick(timetable, after, time);
    if (due && failure) {
      job.skip(due, failure);
      this.owe();
    } else if (due) {
      this.owesCatchUp = false;
      if (!isFirst)
        for (const passed of this.ticksBetween(after, due.at)) void job.forfeit(timetable, passed);
      if (!(await job.attempt(timetable, due))) this.owe();
    } else if (this.owesCatchUp && !failure) {
      await this.catchUp(time);
    }
  }

  private origin(): number {
    const { offset } = this.job.host.clock;
    const { lookBack } = this.options;
    return this.startedAt + (lookBack ? Math.min(offset, 0) - lookBack : offset);
  }

  private async catchUp(time: number): Promise<void> {
    const { job, timetable } = this;
    this.owesCatchUp = false;
    const takenUntil = await job.claims.takenUntil(timetable, time).catch(() => undefined);
    if (takenUntil === undefined) return this.owe();
    const missed = latestTick(timetable, takenUntil, time);
    if (missed && !this.stopped && !(await job.attempt(timetable, missed))) this.owe();
  }

  private owe(): void {
    if (!this.options.catchUp) return;
    this.owesCatchUp = true;
    this.arm(this.cursor as number);
  }

  private ticksBetween(after: number, before: number): Tick[] {
    const ticks: Tick[] = [];
    let tick = this.timetable.next(after);
    for (; tick && tick.at < before && ticks.length < MOST_FORFEITS; tick = this.timetable.next(tick.at)) {
      ticks.push(tick);
    }
    return ticks;
  }

  private arm(after: number): void {
    clearTimeout(this.timer);
    const remaining = (this.timetable.next(after)?.at ?? Infinity) - this.job.host.clock.now();
    const retries = this.owesCatchUp || this.guessing;
    if (this.stopped || (remaining === Infinity && !retries)) return;
    // A far tick is approached in halves, since clocks drift apart on the way.
    const delay = remaining > HOUR ? remaining / 2 : Math.max(remaining, 0);
    // The global timer, so that an app's tests can drive jobs with a fake clock.
    this.timer = setTimeout(() => this.wake(), Math.min(Math.ceil(delay), retries ? RETRY : LONGEST_TIMER));
    if (this.options.isOn) this.timer.unref();
  }
}
