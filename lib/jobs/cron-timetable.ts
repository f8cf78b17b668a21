import type { Zone } from 'luxon';
import { CronExpression } from './cron-expression.js';
import type { Tick, Timetable } from './timetable.js';
import { parseZone, type ZoneOptions } from './zone.js';

const MINUTE = 60_000;
/** No zone changes its offset and changes it back within this time. */
const ZONE_STEP = 14 * 86_400_000;
/** No zone turns its clocks back further. */
const LONGEST_REPEAT = 180 * MINUTE;
/** Jobs come and go, so the timetables that are kept for sharing need a limit. */
const MOST_SHARED = 2000;

/** Reads expressions. Jobs with the same one share its timetable, since working out a date in a zone is slow. */
export class CronTimetables {
  private readonly known = new Map<string, Timetable>();

  get(expression: unknown, options: ZoneOptions): Timetable {
    const zone = parseZone(options);
    const key = JSON.stringify([expression, zone.name]);
    const timetable = this.known.get(key) ?? new CronTimetable(new CronExpression(expression), zone);
    if (this.known.size >= MOST_SHARED) this.known.clear();
    this.known.set(key, timetable);
    return timetable;
  }
}

/**
 * Applies a zone to an expression. That is not left to the cron library, because replicas must agree on the ticks
 * around a change of the clocks, from whichever moment they ask.
 */
class CronTimetable implements Timetable {
  readonly text: string;
  readonly scale: 'wall' | 'real';
  readonly pattern: string;
  /** The minutes of the expression repeat this often. */
  private readonly cycle: number;
  private readonly recent: { after: number; tick: Tick | undefined }[] = [];

  constructor(
    private readonly expression: CronExpression,
    private readonly zone: Zone,
  ) {
    this.text = `${expression.text} (${zone.name})`;
    this.pattern = expression.pattern;
    this.scale = expression.repeats ? 'real' : 'wall';
    this.cycle = cycleOf(expression.minutes) * MINUTE;
  }

  next(after: number): Tick | undefined {
    const known = this.recent.find((each) => each.after <= after && after < (each.tick?.at ?? Infinity));
    if (known) return known.tick;
    const tick = this.find(after, this.offsetAt(after));
    this.recent.unshift({ after, tick });
    this.recent.splice(4);
    return tick;
  }

  private find(after: number, offset: number): Tick | undefined {
    const wall = this.expression.after(after + offset);
    if (wall === undefined) return undefined;
    const at = wall - offset;
    const change = this.changeBetween(after + 1, at, offset);
    if (change !== undefined) {
      const changed = this.offsetAt(change);
      // A time of day that the clocks jump over is due when they jump.
      if (this.scale === 'wall' && wall < change + changed) return { at: change, version: wall };
      return this.find(change - 1, changed);
    }
    // On the hour in Delhi and on the hour in London count as the same tick.
    if (this.scale === 'real')
      return { at, version: at + (((offset % this.cycle) + this.cycle) % this.cycle) };

    const earlier = this.offsetAt(at - LONGEST_REPEAT);
    const repeated = earlier > offset && this.offsetAt(wall - earlier) === earlier;
    return repeated ? this.find(at, offset) : { at, version: wall };
  }

  /** The first moment from `start` to `end` at which the zone's offset is not `offset`. */
  private changeBetween(start: number, end: number, offset: number): number | undefined {
    let same = start - 1;
    let other = Math.min(same + ZONE_STEP, end);
    while (this.offsetAt(other) === offset) {
      if (other === end) return undefined;
      [same, other] = [other, Math.min(other + ZONE_STEP, end)];
    }
    while (other - same > 1) {
      const middle = Math.floor((same + other) / 2);
      if (this.offsetAt(middle) === offset) same = middle;
      else other = middle;
    }
    return other;
  }

  private offsetAt(moment: number): number {
    return this.zone.offset(moment) * MINUTE;
  }
}

/** Zones differ by multiples of 15 minutes. Gives the least such shift that leaves the minutes as they are. */
function cycleOf(minutes: number[]): number {
  return [15, 30].find((shift) => minutes.every((minute) => minutes.includes((minute + shift) % 60))) ?? 60;
}
