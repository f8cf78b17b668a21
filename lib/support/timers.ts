import type { AsyncResource } from 'node:async_hooks';
import type { Clock, Timer } from './clock.js';

/** Something that `Timers` can wake. It is its own entry in the heap, so setting it allocates nothing. */
export interface Alarm {
  dueAt: number;
  /** Its place in the heap, or -1. */
  slot: number;
  ring(time: number): void;
}

/** Every deadline, poll and renewal of an engine, on one timer of its clock. */
export class Timers {
  private readonly heap: Alarm[] = [];
  private timer: Timer | undefined;
  private armedFor = Infinity;

  /** Alarms ring in `context`, and not in the async context of whichever caller happened to arm the timer. */
  constructor(
    readonly clock: Clock,
    readonly context: AsyncResource,
  ) {}

  now(): number {
    return this.clock.now();
  }

  /** With `Infinity` the alarm is cleared. */
  set(alarm: Alarm, dueAt: number): void {
    if (dueAt === Infinity) return this.clear(alarm);
    alarm.dueAt = dueAt;
    if (alarm.slot < 0) {
      alarm.slot = this.heap.push(alarm) - 1;
      if (alarm.slot === 0) this.timer?.keepAlive(true);
    }
    this.sift(alarm);
    if (dueAt < this.armedFor) this.arm(dueAt);
  }

  /** Sets the alarm unless it already rings sooner. */
  bringForward(alarm: Alarm, dueAt: number): void {
    if (alarm.slot < 0 || dueAt < alarm.dueAt) this.set(alarm, dueAt);
  }

  clear(alarm: Alarm): void {
    if (alarm.slot < 0) return;
    const last = this.heap.pop() as Alarm;
    if (last !== alarm) {
      this.place(last, alarm.slot);
      this.sift(last);
    }
    alarm.slot = -1;
    // The timer is left to run out, which is cheaper than stopping it, but must not keep the process alive.
    if (this.heap.length === 0) this.timer?.keepAlive(false);
  }

  setTimer(delay: number, ring: () => void): Pick<Timer, 'cancel'> {
    const alarm = { dueAt: 0, slot: -1, ring, cancel: () => this.clear(alarm) };
    this.set(alarm, this.now() + delay);
    return alarm;
  }

  /** Drops every alarm, for good. */
  stop(): void {
    this.timer?.cancel();
    this.armedFor = -Infinity;
    for (const alarm of this.heap.splice(0)) alarm.slot = -1;
  }

  private arm(dueAt: number): void {
    this.timer?.cancel();
    this.armedFor = dueAt;
    const delay = Math.max(Math.ceil(dueAt - this.now()), 1);
    this.timer = this.context.runInAsyncScope(() => this.clock.setTimer(delay, () => this.fire()));
  }

  private fire(): void {
    const time = this.now();
    this.timer = undefined;
    for (let alarm = this.heap[0]; alarm && alarm.dueAt <= time; alarm = this.heap[0]) {
      this.clear(alarm);
      alarm.ring(time);
    }
    if (this.armedFor === -Infinity) return;
    this.armedFor = Infinity;
    if (this.heap[0]) this.arm(this.heap[0].dueAt);
  }

  private sift(alarm: Alarm): void {
    const { heap } = this;
    let { slot } = alarm;
    while (slot > 0) {
      const parent = heap[(slot - 1) >> 1] as Alarm;
      if (parent.dueAt <= alarm.dueAt) break;
      this.place(parent, slot);
      slot = (slot - 1) >> 1;
    }
    for (let child = 2 * slot + 1; child < heap.length; child = 2 * slot + 1) {
      if (child + 1 < heap.length && (heap[child + 1] as Alarm).dueAt < (heap[child] as Alarm).dueAt) child++;
      const earliest = heap[child] as Alarm;
      if (earliest.dueAt >= alarm.dueAt) break;
      this.place(earliest, slot);
      slot = child;
    }
    this.place(alarm, slot);
  }

  private place(alarm: Alarm, slot: number): void {
    this.heap[slot] = alarm;
    alarm.slot = slot;
  }
}
