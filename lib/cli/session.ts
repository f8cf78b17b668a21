import type { LockEngine } from '../engine/engine.js';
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
