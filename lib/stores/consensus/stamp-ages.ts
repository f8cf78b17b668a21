import { now } from '../../support/clock.js';
import { IDLE_WAITER_TTL } from '../protocol.js';

/** A stamp is remembered for at least this long after it was last seen. An idle waiter looks more often. */
const MEMORY = IDLE_WAITER_TTL;

/**
 * How old each stamp is at least, on this process's monotonic clock. A stamp was made before it was first seen,
 * whatever any wall clock says. Forgetting one only makes it look younger.
 */
export class StampAges {
  /** The time by which each stamp had been made. */
  private recent = new Map<string, number>();
  private older = new Map<string, number>();
  private recentSince = now();

  /** Notes that the stamp exists, and is at least `age` old. */
  note(stamp: string, age = 0): void {
    const time = now();
    const known = this.madeBy(stamp);
    if (time - this.recentSince > MEMORY) {
      this.older = this.recent;
      this.recent = new Map();
      this.recentSince = time;
    }
    this.recent.set(stamp, Math.min(known, time - age));
  }

  /** Notes the stamp, and gives the age that it had at least at `time`. */
  ageAt(stamp: string, time: number): number {
    this.note(stamp);
    return Math.max(0, Math.floor(time - this.madeBy(stamp)));
  }

  private madeBy(stamp: string): number {
    return this.recent.get(stamp) ?? this.older.get(stamp) ?? Infinity;
  }
}
