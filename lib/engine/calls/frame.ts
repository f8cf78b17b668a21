import type { Lock } from '../../lock.js';
import type { Loss } from '../keys/confirmations.js';
import type { Hold } from './hold.js';

/** What a call chain needs to know of the locks that it is inside of. */
export interface EnteredLock extends Lock {
  readonly released: boolean;
  readonly loss: Loss | undefined;
  /** One for each of `keys`. */
  readonly holds: readonly Hold[];
  confirm(): Promise<void>;
}

/**
 * A link in the chain of locks that an async context is inside of, innermost first. Not a literal: V8 can come to
 * allocate those as old, and each dead one would keep its whole call alive until a full collection.
 */
export class Frame {
  constructor(
    readonly lock: EnteredLock,
    public outer: Frame | undefined,
  ) {}
}

/** Skips locks that have been released: work that outlives a hold does not re-enter it. */
export function liveFrame(frame: Frame | undefined): Frame | undefined {
  while (frame?.lock.released) frame = frame.outer;
  return frame;
}

/** Cuts released locks out, so that a chain of calls that each start the next does not grow without end. */
export function pruneChain(chain: Frame | undefined): Frame | undefined {
  const first = liveFrame(chain);
  for (let frame = first; frame; frame = frame.outer) frame.outer = liveFrame(frame.outer);
  return first;
}

/** The innermost hold on `key` in this chain. */
export function holdInChain(chain: Frame | undefined, key: string): Hold | undefined {
  for (let frame = liveFrame(chain); frame; frame = liveFrame(frame.outer)) {
    const index = frame.lock.keys.indexOf(key);
    if (index >= 0) return frame.lock.holds[index];
  }
  return undefined;
}
