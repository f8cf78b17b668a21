import { inspect } from 'node:util';
import { CronTime } from 'cron';
import { Info, type Zone } from 'luxon';
import { LockUsageError, toError } from '../errors.js';
import { parseCount } from '../option-checks.js';
import type { Tick, Timetable } from './timetable.js';

const MINUTE = 60_000;
/** No zone changes its offset and changes it back within this time. */
const ZONE_STEP = 14 * 86_400_000;
/** No zone turns its clocks back further. */
const LONGEST_REPEAT = 180 * MINUTE;

/** The zone that an expression is read in. With neither, the process's. */
export interface ZoneOptions {
  timeZone?: string | undefined;
  utcOffset?: number | undefined;
}

/** Reads expressions. Jobs with the same one share its timetable, since working out a date is slow. */
export class CronTimetables {
  private readonly known = new Map<string, Timetable>();

  get(expression: unknown, options: ZoneOptions): Timetable {
    if (typeof expression !== 'string') {
      throw new LockUsageError(
        `the cron expression is ${inspect(expression)}. Give one such as '0 2 * * *'.`,
      );
    }
    const zone = parseZone(options);
    const fields = expression.trim().split(/\s+/);
    const text = `${fields.join(' ')} (${zone.name})`;
    let timetable = this.known.get(text);
    try {
      timetable ??= new CronTimetable(text, fields, zone);
    } catch (error) {
      const { message } = toError(error);
      throw new LockUsageError(
        `${inspect(expression)} is not a cron expression that can run: ` +
          `${message.includes('No execution date') ? 'no date matches it' : message}. ` +
          "It takes five fields, or six with seconds first, as in '0 2 * * *'.",
      );
    }
    this.known.set(text, timetable);
    return timetable;
  }
}

function parseZone({ timeZone, utcOffset }: ZoneOptions): Zone {
  const name = typeof timeZone === 'string' ? timeZone.trim() : timeZone;
  if (utcOffset !== undefined && utcOffset !== null) {
    if (name) throw new LockUsageError('give either timeZone or utcOffset, not both.');
    return Info.normalizeZone(parseCount('utcOffset', utcOffset, -12 * 60, 14 * 60));
  }
  const zone = Info.normalizeZone(name || 'system');
  if (zone.isValid) return zone;
  throw new LockUsageError(`timeZone is ${inspect(timeZone)}, which is not a zone such as 'Europe/Paris'.`);
}

/**
 * `cron` matches wall-clock times, written as if they were UTC. Zones are applied here, because what `cron` gives
 * around a change of the clocks depends on the moment from which it is asked, and replicas must agree.
 */
class CronTimetable implements Timetable {
  readonly scale: 'wall' | 'real';
  readonly pattern: string;
  private readonly matcher: CronTime;
  /** The minutes of the expression repeat this often. */
  private readonly cycle: number;
  private readonly recent: { after: number; tick: Tick }[] = [];

  constructor(
    readonly text: string,
    fields: string[],
    private readonly zone: Zone,
  ) {
    // Spring's "no particular day".
    this.pattern = fields.map((field) => (field === '?' ? '*' : field)).join(' ');
    this.matcher = new CronTime(this.pattern, 'UTC');
    // Its own `toJSON` takes hours 0-22 for all of them.
    const { minute, hour } = this.matcher as unknown as Record<'minute' | 'hour', object>;
    const repeats = Object.keys(hour).length === 24 || /[*/]/.test(fields.at(-5) ?? '');
    this.scale = repeats ? 'real' : 'wall';
    this.cycle = cycleOf(Object.keys(minute).map(Number)) * MINUTE;
    // Throws if no date matches.
    this.next(Date.now());
  }

  next(after: number): Tick {
    const known = this.recent.find((each) => each.after <= after && after < each.tick.at);
    if (known) return known.tick;
    const tick = this.find(after, this.offsetAt(after));
    this.recent.unshift({ after, tick });
    this.recent.splice(4);
    return tick;
  }

  private find(after: number, offset: number): Tick {
    const wall = this.matchAfter(after + offset);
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

  private matchAfter(wall: number): number {
    return this.matcher.getNextDateFrom(new Date(wall), 'UTC').toMillis();
  }

  private offsetAt(moment: number): number {
    return this.zone.offset(moment) * MINUTE;
  }
}

/** Zones differ by multiples of 15 minutes. Gives the least such shift that leaves the minutes as they are. */
function cycleOf(minutes: number[]): number {
  return [15, 30].find((shift) => minutes.every((minute) => minutes.includes((minute + shift) % 60))) ?? 60;
}
