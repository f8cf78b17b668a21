import { inspect } from 'node:util';
import ms, { type StringValue } from 'ms';
import { LockUsageError } from './errors.js';

/** Milliseconds, or text such as `'30s'`, `'1.5 min'` or `'5000'`. */
export type Duration = number | string;

/** Node's timers cannot count further. */
const LONGEST = 24 * 86_400_000;

/** Reads a duration as whole milliseconds, or throws an error that names `option`. */
export function parseDuration(option: string, value: unknown, { min = 0, infinite = false } = {}): number {
  const parsed = typeof value === 'string' ? parseText(value.trim()) : value;
  if (typeof parsed !== 'number' || Number.isNaN(parsed)) {
    throw new LockUsageError(
      `${option} is ${inspect(value)}, which is not a duration. ` +
        `Give milliseconds, or a number with one unit such as '30s' or '1.5 min'.`,
    );
  }
  if (infinite && parsed === Infinity) return parsed;
  if (parsed < min || parsed > LONGEST) {
    throw new LockUsageError(
      `${option} is ${inspect(value)}, but must be from ${min} ms to 24 days${infinite ? ', or Infinity' : ''}. ` +
        'A bare number counts milliseconds.',
    );
  }
  return Math.ceil(parsed);
}

function parseText(text: string): number | undefined {
  if (text.toLowerCase() === 'infinity') return Infinity;
  return text === '' ? undefined : ms(text as StringValue);
}
