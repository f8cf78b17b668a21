import { clearTimeout, setTimeout } from 'node:timers';

/** Counts unfinished work, so that closing can wait for it. */
export class Tally {
  count = 0;
  private onZero: (() => void) | undefined;

  add(): void {
    this.count++;
  }

  done(): void {
    if (--this.count === 0) this.onZero?.();
  }

  /** Resolves when nothing is left, or after `timeout`. */
  async drained(timeout: number): Promise<void> {
    if (this.count === 0) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.onZero = resolve;
      if (timeout < Infinity) timer = setTimeout(resolve, timeout);
    });
    clearTimeout(timer);
  }
}
