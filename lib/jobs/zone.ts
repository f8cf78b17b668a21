import { inspect } from 'node:util';
import { Info, type Zone } from 'luxon';
import { LockUsageError } from '../errors.js';
import { parseCount } from '../option-checks.js';
import { unquote } from '../settings/text.js';

/** The zone that an expression is read in. With neither, the process's. */
export interface ZoneOptions {
  timeZone?: string | undefined;
  utcOffset?: number | undefined;
}

/** Node takes these, but often not as they are meant: `BST` is Bangladesh, and `EST` has no summer time. */
const AMBIGUOUS = /^(ACT|ART|AST|BST|CST|ECT|EST|IST|MST|NST|SST)$/i;
/** `GMT+7`, `UTC-03:30`, `+08:00` or `+0800`. */
const OFFSET = /^(?:UTC|GMT)?\s*([+-])(\d{1,2})(?::?([0-5]\d))?$/i;

export function parseZone({ timeZone, utcOffset }: ZoneOptions): Zone {
  const name = typeof timeZone === 'string' ? unquote(timeZone) : timeZone;
  if (utcOffset !== undefined && utcOffset !== null) {
    if (name) throw new LockUsageError('give either timeZone or utcOffset, not both.');
    const zone = fixedZone(parseCount('utcOffset', utcOffset, -12 * 60, 14 * 60));
    if (zone) return zone;
    throw new LockUsageError(
      `utcOffset is ${inspect(utcOffset)}, but it counts minutes, and no zone has that offset. Write 480 for UTC+8.`,
    );
  }
  if (!name) return Info.normalizeZone('system');
  if (AMBIGUOUS.test(name)) {
    throw new LockUsageError(
      `timeZone is ${inspect(timeZone)}, an abbreviation with more than one meaning. ` +
        "Name a place, such as 'Europe/London' or 'America/New_York'.",
    );
  }
  const [, sign, hours, minutes = 0] = OFFSET.exec(name) ?? [];
  const zone = sign
    ? fixedZone((sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)))
    : typeof name === 'string' && Info.normalizeZone(name);
  if (zone && zone.isValid) return zone;
  throw new LockUsageError(
    `timeZone is ${inspect(timeZone)}, which is not a zone such as 'Europe/Paris' or '+08:00'.`,
  );
}

/** The zone with this offset in minutes, if any place has it. */
function fixedZone(offset: number): Zone | undefined {
  const exists = offset % 15 === 0 && offset >= -12 * 60 && offset <= 14 * 60;
  return exists ? Info.normalizeZone(offset) : undefined;
}
