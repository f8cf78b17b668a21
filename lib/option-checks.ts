import { inspect } from 'node:util';
import { LockUsageError } from './errors.js';
import { unquote } from './settings/text.js';

/** Refuses options that do not exist, since a misspelt one would silently leave its default in force. */
export function checkOptionNames(owner: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw new LockUsageError(`The options of ${owner} must be an object with any of: ${known.join(', ')}.`);
  }
  for (const name in options) {
    if (!known.includes(name)) {
      throw new LockUsageError(`${owner} has no option ${inspect(name)}. It takes: ${known.join(', ')}.`);
    }
  }
}

/** Reads one of `choices`, in any letter case and with stray spaces or quotes. */
export function parseChoice<T extends string>(option: string, value: unknown, choices: readonly T[]): T {
  const text = typeof value === 'string' ? unquote(value).toLowerCase() : undefined;
  const choice = choices.find((each) => each === text);
  if (choice !== undefined) return choice;
  throw new LockUsageError(`${option} is ${inspect(value)}, but must be one of: ${choices.join(', ')}.`);
}

/** Reads a boolean, or its text from an environment variable. */
export function parseFlag(option: string, value: unknown): boolean {
  return typeof value === 'boolean' ? value : parseChoice(option, value, ['true', 'false']) === 'true';
}

/** Reads a whole number, or its text from an environment variable. */
export function parseCount(option: string, value: unknown, min: number, max: number): number {
  const count = typeof value === 'string' && unquote(value) !== '' ? Number(unquote(value)) : value;
  if (typeof count === 'number' && Number.isInteger(count) && count >= min && count <= max) return count;
  throw new LockUsageError(
    `${option} is ${inspect(value)}, but must be a whole number from ${min} to ${max}.`,
  );
}

/** Reads a name that is shown to people and stored with holds. */
export function parseName(option: string, value: unknown): string {
  if (typeof value === 'string' && value.trim() !== '' && value.length <= 200) return value.trim();
  throw new LockUsageError(`${option} must be a text of 1 to 200 characters.`);
}
