import { toError } from '../errors.js';
import type { Alarm } from './agenda.js';
import { Claim } from './claims.js';
import { PATIENCE, RETRY_PAUSE } from './host.js';
import { MOST_MISSED } from './tick-queue.js';
import { type DueTick, latestTick, type Tick, type Timetable } from './timetable.js';
import type { Trigger, TriggerTarget } from './trigger.js';

/** How often a job that is switched off, and owes a catch-up, checks whether it has been switched on. */
const SWITCH_CHECK = 1000;

export interface TickerOptions {
  catchUp: boolean;
  /** Asked at each tick. Whoever decides this also keeps the process alive, so the ticker does not. */
  isOn?: () => boolean;
  /** Ticks from this long before the start, by this process's clock or the store's, still count. */
  lookBack?: number;
}

/**
 * Queues each tick when the store's clock reaches it. Timers only say when to ask, so a replica whose own clock is
 * wrong, or is set while it runs, claims the same ticks at the same time as the others.
 */
export class Ticker implements Trigger, Alarm {
  readonly keepsAlive: boolean;
  private readonly checks = new Set<Promise<void>>();
  private stopped = false;
  private started = { mark: 0, wallTime: 0 };
  /** Ticks up to this moment of the store's clock have been dealt with. Unknown until the store has answered. */
  private cursor: number | undefined;
  /** Why the store did not answer the last check. */
  private failure: Error | undefined;
  private owesCatchUp: boolean;

  constructor(
    private readonly job: TriggerTarget,
    private readonly timetable: Timetable,
    private readonly options: TickerOptions,
  ) {
    this.keepsAlive = !options.isOn;
    this.owesCatchUp = options.catchUp;
  }

  start(): void {
    const { storeClock, engine } = this.job.host;
    this.started = { mark: storeClock.mark(), wallTime: engine.clock.wallTime() };
    this.ring();
  }

  stop(): void {
    this.stopped = true;
    this.job.host.agenda.clear(this);
  }

  active(): Timetable | undefined {
    return (this.options.isOn?.() ?? true) && !this.stopped ? this.timetable : undefined;
  }

  /** Queues the tick that is due, if any. */
  ring(): void {
    const check = this.job.host.scope.runInAsyncScope(() => this.check());
    this.checks.add(check);
    void check.then(() => this.checks.delete(check));
  }

  /** Resolves when the ticks that it has queued are over. */
  async settled(): Promise<void> {
    await Promise.all(this.checks);
  }

  private async check(): Promise<void> {
    const { storeClock } = this.job.host;
    const on = this.active() !== undefined;
    if (this.stopped) return;
    const wokeAt = storeClock.mark();
    // Before the store answers: it may be slow, or a test may be turning a fake clock.
    this.setAlarm(storeClock.now());
    try {
      const storeTime = await storeClock.read();
      const time = Math.min(storeClock.timeOf(wokeAt), storeTime);
      const after = this.cursor ?? this.origin();
      const ticks = this.ticksBetween(after, time);
      this.failure = undefined;
      this.cursor = Math.min(Math.max(after, time), storeTime);
      this.setAlarm(this.cursor, !on && this.owesCatchUp ? SWITCH_CHECK : Infinity);
      if (on) await this.queue(ticks.length === 0 && this.owesCatchUp ? await this.missedBy(time) : ticks);
    } catch (error) {
      this.failed(toError(error), on);
    }
  }

  private async queue(ticks: DueTick[]): Promise<void> {
    if (ticks.length === 0 || this.stopped) return;
    this.owesCatchUp = false;
    await this.job.queue.add(ticks);
  }

  private failed(error: Error, on: boolean): void {
    const now = this.job.host.storeClock.now();
    const tick = latestTick(this.timetable, this.cursor ?? this.origin(), now);
    if (tick && on && !this.stopped) this.job.reporter.delayed({ tick }, error);
    this.failure = error;
    this.setAlarm(now, RETRY_PAUSE);
  }

  private origin(): number {
    const { lookBack } = this.options;
    const storeTime = this.job.host.storeClock.timeOf(this.started.mark);
    return lookBack ? Math.min(storeTime, this.started.wallTime) - lookBack : storeTime;
  }

  /** The latest tick of a span, which can still run, after the first few of those that it has overtaken. */
  private ticksBetween(after: number, time: number): DueTick[] {
    const { timetable } = this;
    const latest = latestTick(timetable, after, time);
    if (!latest) return [];
    const ticks: Tick[] = [];
    // Those that `lookBack` reaches came before the start, so this ticker has not missed them.
    let tick = timetable.next(this.cursor ?? this.job.host.storeClock.timeOf(this.started.mark));
    for (; tick && tick.at < latest.at && ticks.length < MOST_MISSED; tick = timetable.next(tick.at)) {
      ticks.push(tick);
    }
    return [...ticks, latest].map((each) => this.due(each));
  }

  /** The latest tick that no replica has taken. */
  private async missedBy(time: number): Promise<DueTick[]> {
    const { host, name } = this.job;
    const takenUntil = await host.claiming.run(() =>
      Claim.takenUntil(host.engine, name, this.timetable, time),
    );
    // A later tick may have come due meanwhile.
    const missed = this.owesCatchUp && latestTick(this.timetable, takenUntil, time);
    this.owesCatchUp = false;
    return missed ? [this.due(missed)] : [];
  }

  private due(tick: Tick): DueTick {
    const { timetable, failure } = this;
    const limit = this.options.catchUp ? Infinity : tick.at + PATIENCE;
    return { timetable, tick, failure, giveUpAt: Math.min(timetable.next(tick.at)?.at ?? Infinity, limit) };
  }

  /** For the first tick later than `after`, or sooner. */
  private setAlarm(after: number, within = Infinity): void {
    if (this.stopped) return;
    const { agenda, storeClock } = this.job.host;
    agenda.set(this, Math.min(this.timetable.next(after)?.at ?? Infinity, storeClock.now() + within));
  }
}
