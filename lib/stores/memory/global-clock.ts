import { setTimeout as nodeSetTimeout } from 'node:timers';
import { type Clock, systemClock, type Timer } from '../../support/clock.js';

/** Node's timers cannot count further. */
const LONGEST_DELAY = 2 ** 31 - 1;
const realSetTimeout: unknown = nodeSetTimeout;

type Globals = Pick<typeof globalThis, 'setTimeout' | 'clearTimeout' | 'performance'>;

interface PendingTimer {
  readonly due: number;
  readonly callback: () => void;
  keepsAlive: boolean;
  handle?: NodeJS.Timeout;
}

/**
 * A clock on the global timers, which the fake timers of jest and vitest replace. A test may turn those on or off
 * while an app runs: the time then goes on from where it was, and pending timers move to the new ones.
 */
export class GlobalClock implements Clock {
  private globals = currentGlobals();
  private offset = 0;
  private readonly pending = new Set<PendingTimer>();

  now(): number {
    if (globalThis.setTimeout !== this.globals.setTimeout) this.changeGlobals();
    return this.globals.performance.now() + this.offset;
  }

  wallTime(): number {
    return Date.now();
  }

  setTimer(delay: number, callback: () => void): Timer {
    const timer: PendingTimer = { due: this.now() + delay, callback, keepsAlive: true };
    this.pending.add(timer);
    this.start(timer, delay);
    return {
      cancel: () => {
        if (this.pending.delete(timer)) this.stop(timer);
      },
      keepAlive(keep) {
        timer.keepsAlive = keep;
        timer.handle?.[keep ? 'ref' : 'unref']();
      },
    };
  }

  defer(callback: () => void): void {
    if (globalThis.setTimeout === realSetTimeout) systemClock.defer(callback);
    // It must run before fake time moves on, and also in a test that never moves it.
    else void Promise.resolve().then(callback);
  }

  uniqueId(): string {
    return systemClock.uniqueId();
  }

  private changeGlobals(): void {
    // Whole milliseconds, because fake timers drop fractions and would fire before their time.
    const time = Math.ceil(this.globals.performance.now() + this.offset);
    for (const timer of this.pending) this.stop(timer);
    this.globals = currentGlobals();
    this.offset = time - this.globals.performance.now();
    for (const timer of this.pending) this.start(timer, timer.due - time);
  }

  private start(timer: PendingTimer, delay: number): void {
    const { setTimeout } = this.globals;
    const fire = (): void => {
      if (this.pending.delete(timer)) timer.callback();
    };
    timer.handle = setTimeout(fire, Math.min(Math.max(0, Math.ceil(delay)), LONGEST_DELAY));
    if (!timer.keepsAlive) timer.handle.unref();
  }

  private stop({ handle }: PendingTimer): void {
    const { clearTimeout } = this.globals;
    clearTimeout(handle);
  }
}

function currentGlobals(): Globals {
  return { setTimeout, clearTimeout, performance };
}
