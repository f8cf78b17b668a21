import type { Registry } from '../engine/registry.js';
import { parseName } from '../option-checks.js';
import { MEMORY } from './host.js';

const PAUSES = 'pause:';
const PAUSED = JSON.stringify({ format: 1, paused: true });
const RESUMED = JSON.stringify({ format: 1, paused: false });
/** A pause lasts until it is ended, but every record needs an expiry. */
const CENTURY = 36_525 * 86_400_000;

/** Stops the ticks of a job on every replica, until `resumeJob`. Gives `false` if it was paused already. */
export function pauseJob(registry: Registry, name: string): Promise<boolean> {
  return setPaused(registry, name, true);
}

/** Lets a paused job run again from its next tick. Gives `false` if it was not paused. */
export function resumeJob(registry: Registry, name: string): Promise<boolean> {
  return setPaused(registry, name, false);
}

export async function isPaused(registry: Registry, name: string): Promise<boolean> {
  return (await registry.readRecord(PAUSES + name)).value === PAUSED;
}

/** The names of all paused jobs under the registry's prefix, in no order. */
export async function pausedJobs(registry: Registry): Promise<string[]> {
  const paused = new Set<string>();
  for await (const keys of registry.scan('record', PAUSES)) {
    const names = keys.map((key) => key.slice(PAUSES.length));
    const states = await Promise.all(names.map((name) => isPaused(registry, name)));
    for (const [index, name] of names.entries()) if (states[index]) paused.add(name);
  }
  return [...paused];
}

async function setPaused(registry: Registry, name: string, paused: boolean): Promise<boolean> {
  const key = PAUSES + parseName("A job's name", name);
  const value = paused ? PAUSED : RESUMED;
  const before = await registry.readRecord(key);
  // Written even if it is there already: an earlier call may have failed before its write was durable.
  let stored = before;
  do stored = await registry.advanceRecord(key, stored.version + 1, value, paused ? CENTURY : MEMORY);
  while (stored.value !== value);
  return (before.value === PAUSED) !== paused;
}
