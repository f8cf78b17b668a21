import type { AsyncResource } from 'node:async_hooks';
import { performance } from 'node:perf_hooks';
// Not the globals, which the fake timers of an app's tests replace.
import { clearTimeout, setTimeout } from 'node:timers';

/** The monotonic clock behind every deadline, in milliseconds. */
export const now = (): number => performance.now();

/** A timer this late means that the event loop was blocked. */
const STALL = 100;

/** Something that a `Schedule` can wake. It is its own entry in the heap, so setting it allocates nothing. */
export interface Alarm {
  dueAt: number;
  /** Its place in the heap, or -1. */
  slot: number;
  /** `stalled`: the event loop was blocked, so replies that came in time may still be unread. */
  ring(time: number, stalled: boolean): void;
}

/** Every deadline, poll and renewal of an engine, on one Node timer. */
export class Schedule {
  private readonly heap: Alarm[] = [];
  private timer: NodeJS.Timeout | undefined;
  private armedFor = Infinity;

  /** Alarms ring in `scope`, and not in the async context of whichever caller happened to arm the timer. */
  constructor(private readonly scope: AsyncResource) {}

  set(alarm: Alarm, dueAt: number): void {
    alarm.dueAt = dueAt;
    if (alarm.slot < 0) {
      alarm.slot = this.heap.push(alarm) - 1;
      if (alarm.slot === 0) this.timer?.ref();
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
    if (this.heap.length === 0) this.timer?.unref();
  }

  after(delay: number, ring: () => void): Alarm {
    const alarm = { dueAt: 0, slot: -1, ring };
    this.set(alarm, now() + delay);
    return alarm;
  }

  /** What `work` gives, or `'late'` if `dueAt` comes first. */
  race<T>(work: Promise<T>, dueAt: number): Promise<T | 'late'> {
    if (dueAt === Infinity) return work;
    return new Promise((resolve, reject) => {
      const alarm = this.after(dueAt - now(), () => resolve('late'));
      void work.then(resolve, reject).finally(() => this.clear(alarm));
    });
  }

  /** Drops every alarm, for good. */
  stop(): void {
    clearTimeout(this.timer);
    this.armedFor = -Infinity;
    for (const alarm of this.heap.splice(0)) alarm.slot = -1;
  }

  private arm(dueAt: number): void {
    clearTimeout(this.timer);
    this.armedFor = dueAt;
    const delay = Math.min(Math.ceil(dueAt - now()), 2 ** 31 - 1);
    this.timer = this.scope.runInAsyncScope(() => setTimeout(() => this.fire(), Math.max(delay, 1)));
  }

  private fire(): void {
    const time = now();
    this.timer = undefined;
    for (let alarm = this.heap[0]; alarm && alarm.dueAt <= time; alarm = this.heap[0]) {
      this.clear(alarm);
      alarm.ring(time, time - alarm.dueAt > STALL);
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
