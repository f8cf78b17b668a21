import { hostname } from 'node:os';
import type { LockEngine } from '../engine/engine.js';
import { MEMORY } from './host.js';
import type { Tick, Timetable } from './timetable.js';

export const REPLICA = `${hostname()}:${process.pid}`;

const FORMAT = 1;
/** A claim further in the store's future was made before its clock was set back. */
const CLOCK_SLACK = 60_000;

/** Who took a job's latest tick. */
interface StoredClaim extends Tick {
  format: number;
  pattern: string;
  replica: string;
  id: string;
}

/**
 * One replica's claim to one tick. The store keeps the latest claim of each job, and that only moves forward, so no
 * tick is won twice.
 */
export class Claim {
  /** When the latest tick that any replica has taken was due, as of the last answer. */
  takenUntil = 0;
  private readonly value: string;
  private version: number;

  constructor(
    private readonly engine: LockEngine,
    private readonly job: string,
    private readonly timetable: Timetable,
    private readonly tick: Tick,
  ) {
    // The id lets a second `send` recognise what a first one wrote, if its answer was lost.
    const id = engine.clock.uniqueId();
    const claim: StoredClaim = { format: FORMAT, ...tick, pattern: timetable.pattern, replica: REPLICA, id };
    this.value = JSON.stringify(claim);
    this.version = tick.version;
  }

  /** When the latest tick that was taken was due. A job that the store does not know has missed nothing until `time`. */
  static async takenUntil(
    engine: LockEngine,
    job: string,
    timetable: Timetable,
    time: number,
  ): Promise<number> {
    const lowest = new Claim(engine, job, timetable, { at: time, version: 1 });
    await lowest.advance();
    return lowest.takenUntil;
  }

  /** Gives whether the tick is ours. After a failure the outcome is unknown, until it is called again. */
  async send(): Promise<boolean> {
    for (;;) {
      const { won, claim, version, now } = await this.advance();
      if (won) return true;
      if (claim.at > now + CLOCK_SLACK) {
        throw new Error(
          `The store's clock was set back: this job has already run up to ${new Date(claim.at).toISOString()}.`,
        );
      }
      if (this.isCoveredBy(claim)) return false;
      // The job's schedule has changed, and the old one's versions ran ahead of this one's.
      this.version = version + 1;
    }
  }

  private async advance(): Promise<{ won: boolean; claim: StoredClaim; version: number; now: number }> {
    const { timetable, tick, value } = this;
    const key = `${timetable.scale}-tick:${this.job}`;
    const ttl = (timetable.next(tick.at)?.at ?? tick.at) - tick.at + MEMORY;
    const stored = await this.engine.registry.advanceRecord(key, this.version, value, ttl);
    const claim = JSON.parse(stored.value) as StoredClaim;
    this.takenUntil = claim.at;
    return { ...stored, won: stored.value === value, claim };
  }

  /** Whether a stored claim is for this tick or a later one, here or in another zone. */
  private isCoveredBy({ at, pattern, version }: StoredClaim): boolean {
    return at >= this.tick.at || (pattern === this.timetable.pattern && version >= this.tick.version);
  }
}
