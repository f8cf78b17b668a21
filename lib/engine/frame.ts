import type { Handle } from './handle.js';
import type { Hold } from './hold.js';

/**
 * A link in the chain of locks that an async context is inside of, innermost first. Not a literal: V8 can come to
 * allocate those as old, and each dead one would keep its whole call alive until a full collection.
 */
export class Frame {
  constructor(
    readonly handle: Handle,
    public outer: Frame | undefined,
  ) {}
}

/** Skips locks that have been released: work that outlives a hold is a stranger to it. */
export function liveFrame(frame: Frame | undefined): Frame | undefined {
  while (frame?.handle.released) frame = frame.outer;
  return frame;
}

/** The innermost hold on `key` that a call from this chain re-enters. */
export function enclosingHold(chain: Frame | undefined, key: string): Hold | undefined {
  for (let frame = liveFrame(chain); frame; frame = frame.outer) {
    // Cutting released locks out keeps a chain of calls that each start the next from growing without end.
    frame.outer = liveFrame(frame.outer);
    const index = frame.handle.keys.indexOf(key);
    if (index >= 0) return frame.handle.holds[index];
  }
  return undefined;
}
