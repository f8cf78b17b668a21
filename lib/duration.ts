import { inspect } from 'node:util';
import { Duration as IsoDuration } from 'luxon';
import ms, { type StringValue } from 'ms';
import { LockUsageError } from './errors.js';
import { unquote } from './settings/text.js';

/** Milliseconds, or text such as `'30s'`, `'1.5 min'`, `'1m30s'`, `'PT30S'` or `'5000'`. */
export type Duration = number | string;

export interface DurationLimits {
  /** In milliseconds. Default: 0. */
  readonly min?: number;
  /** In milliseconds. Default: 24 days, since Node's timers cannot count further. */
  readonly max?: number;
  /** Whether `Infinity` is allowed too. */
  readonly infinite?: boolean;
}

const DAY = 86_400_000;

/** Reads a duration as whole milliseconds, or throws an error that names `option`. */
export function parseDuration(
  option: string,
  value: unknown,
  { min = 0, max = 24 * DAY, infinite = false }: DurationLimits = {},
): number {
  const parsed = typeof value === 'string' ? parseText(unquote(value)) : value;
  if (typeof parsed !== 'number' || Number.isNaN(parsed)) {
    throw new LockUsageError(
      `${option} is ${inspect(value)}, which is not a duration. ` +
        `Give milliseconds, or text such as '30s', '1.5 min', '1m30s' or 'PT30S'.`,
    );
  }
  if (infinite && parsed === Infinity) return parsed;
  if (parsed < min || parsed > max) {
    throw new LockUsageError(
      `${option} is ${inspect(value)}, but must be from ${min} ms to ${ms(max, { long: true })}` +
        `${infinite ? ', or Infinity' : ''}. A bare number counts milliseconds.`,
    );
  }
  return Math.ceil(parsed);
}

/**
 * Gives `NaN` for text that is no duration. The libraries that read both notations in one call skip what they do
 * not understand, and would take '1,5s' for 15 seconds. These two refuse it.
 */
function parseText(text: string): number {
  if (/^infinity$/i.test(text)) return Infinity;
  if (/^P.*\d/i.test(text)) return IsoDuration.fromISO(text.toUpperCase()).toMillis();
  // In '1m30', the 30 could be seconds or milliseconds.
  if (text === '' || /[a-z].*\d$/i.test(text)) return NaN;
  return text.split(/(?<=[a-z]) *(?=\d)/i).reduce((sum, part) => sum + ms(part as StringValue), 0);
}
