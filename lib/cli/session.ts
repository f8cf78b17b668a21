import type { LockEngine } from '../engine/engine.js';
import { visibleKey } from '../visible-text.js';
import type { Target } from './target.js';

/** The exit codes of `nest-locks`. */
export const EXIT = { done: 0, negative: 1, usage: 2, unavailable: 3, unconfirmed: 4 } as const;

/** What every command works with. */
export interface Session {
  readonly engine: LockEngine;
  readonly target: Target;
  readonly prefix: string;
  readonly json: boolean;
  readonly redisson: boolean;
}

/** Where a command looked and found nothing. The locks of a RedissonLockStore are elsewhere. */
export function lookedAt({ prefix, redisson }: Session): string {
  return redisson
    ? 'in this RedissonLockStore'
    : `under the prefix ${visibleKey(prefix)} (for a RedissonLockStore, add --redisson)`;
}
