import type { Registry } from '../engine/registry.js';
import type { Clock } from '../support/clock.js';

/** Never written: reading any record tells the store's time. */
const CLOCK = 'clock';
/** For this long an unanswered question is shared, so that jobs that come due together ask once. */
const SHARED_FOR = 50;

/** Follows the store's clock, the one that all replicas share. Its moments are milliseconds since the epoch. */
export class StoreClock {
  /** Called when an answer has moved the estimate, with by how much. */
  onCorrected: ((change: number) => void) | undefined;
  /** The store's time minus `mark()`. Until the store has answered, our own wall clock stands in. */
  private offset: number;
  private pending: { sentAt: number; reply: Promise<number> } | undefined;

  constructor(
    private readonly registry: Registry,
    private readonly clock: Clock,
  ) {
    this.offset = Math.floor(clock.wallTime()) - this.mark();
  }

  /** Notes the present on our monotonic clock, for `timeOf`. */
  mark(): number {
    return Math.floor(this.clock.now());
  }

  /** What the store's clock showed at a `mark`, by the latest estimate. */
  timeOf(mark: number): number {
    return mark + this.offset;
  }

  /** An estimate. Only `read` proves that a moment has come. */
  now(): number {
    return this.timeOf(this.mark());
  }

  /** Asks the store for its time, and corrects the estimate. */
  read(): Promise<number> {
    const sentAt = this.mark();
    if (this.pending && sentAt - this.pending.sentAt < SHARED_FOR) return this.pending.reply;
    const reply = this.registry
      .readRecord(CLOCK)
      .then(({ now }) => {
        this.correct(now - this.mark(), now - sentAt);
        return now;
      })
      .finally(() => {
        if (this.pending?.reply === reply) this.pending = undefined;
      });
    this.pending = { sentAt, reply };
    return reply;
  }

  /** The store read its clock between question and answer. An offset that fits stays, so that it does not jitter. */
  private correct(least: number, most: number): void {
    const change = Math.min(Math.max(this.offset, least), most) - this.offset;
    this.offset += change;
    if (change !== 0) this.onCorrected?.(change);
  }
}
