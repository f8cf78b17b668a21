import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Registry } from '../engine/registry.js';
import { persist } from './persist.js';
import type { Tick, Timetable } from './timetable.js';

export const REPLICA = `${hostname()}:${process.pid}`;

const FORMAT = 1;
/** How long after its next tick a job is remembered, and so how long an outage `catchUp` can bridge. */
const MEMORY = 35 * 86_400_000;
/** A claim further in the store's future was made before its clock was set back. */
const CLOCK_SLACK = 60_000;

/** Who took a job's latest tick. */
export interface Claim {
  format: number;
  at: number;
  version: number;
  pattern: string;
  replica: string;
  /** Differs between jobs that only share a name. */
  fingerprint: string;
}

/** How long the records of a tick are kept. */
export function retention(timetable: Timetable, { at }: Pick<Tick, 'at'>): number {
  return (timetable.next(at)?.at ?? at) - at + MEMORY;
}

/** The latest tick of one job that any replica has taken. It only moves forward, so no tick is taken twice. */
export class Claims {
  constructor(
    private readonly registry: Registry,
    private readonly name: string,
    private readonly fingerprint: string,
  ) {}

  /** Takes a tick that is due by the store's clock. Gives `'won'`, or the claim that was there first. */
  async take(timetable: Timetable, tick: Tick): Promise<'won' | Claim> {
    let stored = await this.advance(timetable, tick);
    // The job's schedule has changed, and the old one's versions ran ahead of this one's.
    while (!stored.won && !covers(stored.claim, timetable, tick)) {
      stored = await this.advance(timetable, tick, stored.version + 1);
    }
    const { won, claim, now } = stored;
    if (won) return 'won';
    if (claim.at <= now + CLOCK_SLACK) return claim;
    throw new Error(
      `The store's clock was set back: this job has already run up to ${new Date(claim.at).toISOString()}.`,
    );
  }

  /** When the latest tick that was taken was due. A job that the store does not know has missed nothing until `time`. */
  async takenUntil(timetable: Timetable, time: number): Promise<number> {
    return (await this.advance(timetable, { at: time, version: 1 })).claim.at;
  }

  private async advance(
    timetable: Timetable,
    tick: Tick,
    version = tick.version,
  ): Promise<{ won: boolean; claim: Claim; version: number; now: number }> {
    const { fingerprint } = this;
    const claim: Claim = {
      format: FORMAT,
      ...tick,
      pattern: timetable.pattern,
      replica: REPLICA,
      fingerprint,
    };
    // The id lets a retry recognise the claim of an attempt whose reply was lost.
    const value = JSON.stringify({ ...claim, id: randomUUID() });
    const key = `${timetable.scale}-tick:${this.name}`;
    const ttl = retention(timetable, tick);
    const stored = await persist(() => this.registry.advanceRecord(key, version, value, ttl));
    return { ...stored, won: stored.value === value, claim: JSON.parse(stored.value) as Claim };
  }
}

/** Whether a claim is for this tick or a later one, here or in another zone. */
function covers(claim: Claim, { pattern }: Timetable, tick: Tick): boolean {
  return claim.at >= tick.at || (claim.pattern === pattern && claim.version >= tick.version);
}
