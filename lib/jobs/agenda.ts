import type { AsyncResource } from 'node:async_hooks';
import type { Clock, Timer } from '../support/clock.js';
import type { StoreClock } from './store-clock.js';

/** A moment further away than this is approached in halves, because clocks drift apart on the way. */
const FAR = 3_600_000;
/** A larger correction of the estimate is more than drift. */
const JUMP = 1000;

/** Something that wants to be called at a moment of the store's clock. */
export interface Alarm {
  /** Whether it keeps the process running while it is set. */
  readonly keepsAlive: boolean;
  /** It may come early, and must then set itself again. */
  ring(): void;
}

/** The one timer behind all jobs of an app. It goes by the estimate of the store's clock, so it can be a little off. */
export class Agenda {
  private readonly alarms = new Map<Alarm, number>();
  private keepingAlive = 0;
  /** No alarm is set for an earlier moment. */
  private earliest = Infinity;
  private timer: Timer | undefined;
  private closed = false;

  constructor(
    private readonly clock: Clock,
    private readonly storeClock: StoreClock,
    private readonly scope: AsyncResource,
  ) {
    storeClock.onCorrected = (change) => this.corrected(change);
  }

  /** Rings `alarm` once at `moment`, in place of any moment that it was set for. */
  set(alarm: Alarm, moment: number): void {
    if (moment === Infinity || this.closed) return this.clear(alarm);
    if (alarm.keepsAlive && !this.alarms.has(alarm) && this.keepingAlive++ === 0) this.timer?.keepAlive(true);
    this.alarms.set(alarm, moment);
    if (moment >= this.earliest) return;
    this.earliest = moment;
    this.arm();
  }

  clear(alarm: Alarm): void {
    if (!this.alarms.delete(alarm)) return;
    if (alarm.keepsAlive && --this.keepingAlive === 0) this.timer?.keepAlive(false);
    if (this.alarms.size > 0) return;
    this.earliest = Infinity;
    this.arm();
  }

  /** Nothing rings from now on. */
  close(): void {
    this.closed = true;
    for (const alarm of this.alarms.keys()) this.clear(alarm);
  }

  private corrected(change: number): void {
    // An alarm that was set for "in a moment" by the old estimate would now be far away.
    if (change < -JUMP) for (const alarm of this.alarms.keys()) this.alarms.set(alarm, (this.earliest = 0));
    this.arm();
  }

  private arm(): void {
    this.timer?.cancel();
    this.timer = undefined;
    if (this.earliest === Infinity) return;
    const remaining = this.earliest - this.storeClock.now();
    this.timer =
      remaining > FAR
        ? this.clock.setTimer(Math.ceil(remaining / 2), () => this.approach())
        : this.clock.setTimer(Math.max(remaining, 0), () => this.scope.runInAsyncScope(() => this.ring()));
    this.timer.keepAlive(this.keepingAlive > 0);
  }

  private approach(): void {
    this.arm();
    // Without an answer, the estimate is still the best there is.
    this.storeClock.read().catch(() => undefined);
  }

  private ring(): void {
    const time = Math.max(this.storeClock.now(), this.earliest);
    const due: Alarm[] = [];
    this.earliest = Infinity;
    for (const [alarm, moment] of this.alarms) {
      if (moment <= time) due.push(alarm);
      else if (moment < this.earliest) this.earliest = moment;
    }
    for (const alarm of due) this.clear(alarm);
    this.arm();
    for (const alarm of due) alarm.ring();
  }
}
