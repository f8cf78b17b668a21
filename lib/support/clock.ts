import { randomBytes } from 'node:crypto';
import { performance } from 'node:perf_hooks';
// Not the globals, which the fake timers of an app's tests replace.
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';

/** A timer that a `Clock` has started. */
export interface Timer {
  cancel(): void;
  /** Whether the timer keeps the process running. At first it does. */
  keepAlive(keep: boolean): void;
}

/** The source of time and chance for an engine and its jobs. With another one, they run in virtual time. */
export interface Clock {
  /** Milliseconds on a clock that cannot be set. Every deadline uses it. */
  now(): number;
  /** Milliseconds since the epoch. */
  wallTime(): number;
  setTimer(delay: number, callback: () => void): Timer;
  /** Runs `callback` soon, after the callbacks and promises that are ready now. */
  defer(callback: () => void): void;
  /** Twelve characters that no other process has: letters, digits, `-` and `_`. */
  uniqueId(): string;
}

/** Node's timers cannot count further. */
const LONGEST_DELAY = 2 ** 31 - 1;

/** The real monotonic clock, in milliseconds. */
export const now = (): number => performance.now();

export const systemClock: Clock = {
  now,
  wallTime: () => Date.now(),
  setTimer(delay, callback) {
    const timer = setTimeout(callback, Math.min(delay, LONGEST_DELAY));
    return {
      cancel: () => clearTimeout(timer),
      keepAlive: (keep) => void (keep ? timer.ref() : timer.unref()),
    };
  },
  defer: (callback) => void setImmediate(callback),
  uniqueId: () => randomBytes(9).toString('base64url'),
};

/** Resolves after `delay`, or as soon as `signal` aborts. */
export function sleep(clock: Clock, delay: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const end = (): void => {
      timer.cancel();
      signal?.removeEventListener('abort', end);
      resolve();
    };
    const timer = clock.setTimer(delay, end);
    signal?.addEventListener('abort', end);
  });
}
