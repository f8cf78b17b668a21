import { now } from '../../support/clock.js';

/**
 * When this process first saw each stamp, on its monotonic clock. The stamp was made before that, so it is at
 * least that old, whatever any wall clock says. Forgetting one only makes it look younger.
 */
export class Sightings {
  private recent = new Map<string, number>();
  private older = new Map<string, number>();

  /** Notes the stamp, and gives the age that it had at least at `time`. */
  ageAt(stamp: string, time: number): number {
    const first = this.recent.get(stamp) ?? this.older.get(stamp) ?? now();
    this.recent.set(stamp, first);
    return Math.max(0, Math.floor(time - first));
  }

  /** Forgets the stamps that were not seen since the last call. */
  forgetStale(): void {
    this.older = this.recent;
    this.recent = new Map();
  }
}
