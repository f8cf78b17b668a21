import { now } from '../../support/clock.js';

/** A reading gives way to a less exact one after this long, so that drift between the clocks cannot add up. */
const KEEP_BEST = 5000;
/** The clean-up reads the clock more often than this. */
const LONGEST_USE = 2 * KEEP_BEST;

/** Tells the database's time without asking it, from earlier readings and this process's monotonic clock. */
export class ServerClock {
  /** The database's clock is at most this many microseconds ahead of ours. */
  private lead = Infinity;
  private readAt = -Infinity;

  /** Notes what the database's clock showed during a round trip that began at `sentAt` and has just ended. */
  note(micros: number, sentAt: number): void {
    const time = now();
    const lead = Math.ceil(micros - sentAt * 1000);
    const hasJumped = micros - time * 1000 > this.lead;
    if (lead > this.lead && !hasJumped && time - this.readAt < KEEP_BEST) return;
    this.lead = lead;
    this.readAt = time;
  }

  /** Another server may answer from now on. */
  forget(): void {
    this.readAt = -Infinity;
  }

  /** About what the clock will show when a statement that is sent now arrives. It does not show more yet. */
  onArrival(): number | undefined {
    const time = now();
    return time - this.readAt < LONGEST_USE ? Math.ceil(time * 1000) + this.lead : undefined;
  }
}
