import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../support/clock.js';

/** Polls until `condition` gives something truthy, and gives that. */
export async function until<T>(condition: () => T | Promise<T>, timeout = 10_000): Promise<NonNullable<T>> {
  const deadline = now() + timeout;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (now() > deadline) throw new Error(`Still not true after ${timeout} ms: ${condition.toString()}`);
    await sleep(5);
  }
}

/** A promise that is resolved from outside. */
export function deferred<T = void>(): { promise: Promise<T>; resolve: (value: T) => void } {
  let resolve!: (value: T) => void;
  const promise = new Promise<T>((settle) => (resolve = settle));
  return { promise, resolve };
}
