import { clearTimeout, setTimeout } from 'node:timers';
import { now } from '../../support/clock.js';

/** Runs a background task when asked to, never twice at once. Its timer does not keep the process alive. */
export class Repeater {
  private timer: NodeJS.Timeout | undefined;
  private dueAt = Infinity;
  private running = false;
  private stopped = false;

  /** `task` must not reject. */
  constructor(private readonly task: () => Promise<void>) {}

  /** Runs it after half to all of `delay`, so that replicas fall out of step, unless it is due sooner. */
  within(delay: number): void {
    const dueAt = now() + delay * (0.5 + Math.random() / 2);
    if (dueAt >= this.dueAt) return;
    this.dueAt = dueAt;
    this.arm();
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.timer);
  }

  private arm(): void {
    clearTimeout(this.timer);
    if (this.running || this.stopped || this.dueAt === Infinity) return;
    this.timer = setTimeout(() => void this.run(), Math.max(0, this.dueAt - now())).unref();
  }

  private async run(): Promise<void> {
    this.running = true;
    this.dueAt = Infinity;
    await this.task();
    this.running = false;
    this.arm();
  }
}
