import { LockKeyError } from './errors.js';

const MAX_KEY_BYTES = 1024;
/** The most keys that one call may lock. */
export const MAX_KEYS = 1000;

/** One key, or several that are taken all or none. */
export type LockKey = string | readonly string[];

/** Checks the keys of a call and gives each once, in the order in which every process takes them. */
export function normalizeKeys(key: unknown): string[] {
  if (!Array.isArray(key)) return [checkKey(key)];
  const distinct = new Set<string>();
  for (const each of key) {
    if (distinct.add(checkKey(each)).size > MAX_KEYS) throw tooManyKeys();
  }
  return [...distinct].sort();
}

export function tooManyKeys(): LockKeyError {
  return new LockKeyError(
    `One call may lock at most ${MAX_KEYS} keys. Split the work, or lock a coarser key.`,
  );
}

export function checkKey(key: unknown): string {
  if (typeof key !== 'string' || key === '') {
    const found = key === '' ? 'an empty string' : key === null ? 'null' : `of type ${typeof key}`;
    throw new LockKeyError(`A lock key must be a non-empty string, but this one is ${found}.`);
  }
  // UTF-8 needs at most three bytes for each UTF-16 unit, so short keys need no counting.
  if (
    key.length * 3 > MAX_KEY_BYTES &&
    (key.length > MAX_KEY_BYTES || Buffer.byteLength(key) > MAX_KEY_BYTES)
  ) {
    throw new LockKeyError(`A lock key may be at most ${MAX_KEY_BYTES} bytes long. Use an id or a hash.`);
  }
  if (!key.isWellFormed()) {
    throw new LockKeyError('A lock key holds half of a surrogate pair, so it cannot be stored exactly.');
  }
  return key;
}
