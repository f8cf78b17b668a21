import assert from 'node:assert/strict';
import { now } from '../../support/clock.js';
import type { Fleet } from '../fleet.js';

/** Tests by name. */
export type Cases = Record<string, (fleet: Fleet) => Promise<void>>;

export const BUSY = { code: 'LOCK_BUSY' };
export const LOST = { code: 'LOCK_LOST' };
export const DEADLOCK = { code: 'LOCK_DEADLOCK' };
/** Short enough to outlast in a test, and long enough to renew on a busy machine. */
export const LEASE = 1000;

export function assertRising(tokens: readonly number[]): void {
  assert.ok(tokens.every(Number.isSafeInteger));
  const fall = tokens.findIndex((token, index) => index > 0 && token <= (tokens[index - 1] as number));
  assert.equal(fall, -1, `token ${tokens[fall]} came after ${tokens[fall - 1]}`);
}

/** Asserts that `work` takes from `least` to `most` milliseconds. */
export async function takes<T>(least: number, most: number, work: () => Promise<T>): Promise<T> {
  const start = now();
  const result = await work();
  const elapsed = now() - start;
  assert.ok(
    elapsed >= least && elapsed <= most,
    `took ${Math.round(elapsed)} ms, not ${least} to ${most} ms`,
  );
  return result;
}
