import type { Clock } from './clock.js';

/** Counts unfinished work, so that closing can wait for it. */
export class Counter {
  count = 0;
  private onZero: (() => void) | undefined;

  add(): void {
    this.count++;
  }

  done(): void {
    if (--this.count === 0) this.onZero?.();
  }

  /** Resolves when nothing is left, or after `timeout`. */
  drained(clock: Clock, timeout: number): Promise<void> {
    if (this.count === 0) return Promise.resolve();
    return new Promise((resolve) => {
      const timer = timeout < Infinity ? clock.setTimer(timeout, resolve) : undefined;
      this.onZero = () => {
        timer?.cancel();
        resolve();
      };
    });
  }
}
