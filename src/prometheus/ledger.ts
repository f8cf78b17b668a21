import type { EventBus } from '../../lib/events.js';

// Plain numbers, turned into samples only when scraped: prom-client hashes the labels on each observation,
// which would cost more than the rest of a lock call's bookkeeping together.

/** Upper bounds of the histograms' buckets, in milliseconds. */
export const BOUNDS = [
  1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000,
];

/** Names past this many share one label, so that an id in a `name` cannot exhaust memory or Prometheus. */
const MAX_NAMES = 500;
const OVERFLOW = '(other)';

export class Distribution {
  /** How many fell into each bucket alone. The last is for those above every bound. */
  readonly counts: Float64Array = new Float64Array(BOUNDS.length + 1);
  sum = 0;

  observe(milliseconds: number): void {
    let bucket = 0;
    while (bucket < BOUNDS.length && milliseconds > (BOUNDS[bucket] as number)) bucket++;
    (this.counts[bucket] as number)++;
    this.sum += milliseconds;
  }
}

/** What has happened to the locks of one name. Every count starts at 0, so that `increase` sees its first step. */
export class LockTotals {
  wait = new Distribution();
  hold = new Distribution();
  calls = { acquired: 0, busy: 0, unavailable: 0, failed: 0 };
  renewals = { ok: 0, failed: 0 };
  losses = { expired: 0, removed: 0, 'max-hold': 0, shutdown: 0, unrecorded: 0 };
  unlockedRuns = 0;
  duplicates = 0;
  handOffs = { 'handed-off': 0, resumed: 0 };
}

export class JobTotals {
  runs = { ok: 0, failed: 0, overlap: 0, unavailable: 0, stalled: 0, paused: 0, interrupted: 0 };
  delays = 0;
}

/** A map by name that makes its own entries, up to a limit. */
export class Named<T> extends Map<string, T> {
  constructor(private readonly create: () => T) {
    super();
  }

  /** The name under which `name` is kept. */
  admit(name: string): string {
    if (this.has(name)) return name;
    if (this.size >= MAX_NAMES && name !== OVERFLOW) return this.admit(OVERFLOW);
    this.set(name, this.create());
    if (name === OVERFLOW) {
      process.emitWarning(
        `Lock metrics have seen ${MAX_NAMES} names, and count further ones as ${OVERFLOW}. Keep ids out of name.`,
        'LockMetricsWarning',
      );
    }
    return name;
  }

  of(name: string): T {
    return this.get(this.admit(name)) as T;
  }
}

/** What is going on under one name in one app. */
export interface Activity {
  readonly totals: LockTotals;
  waiters: number;
  holders: number;
  longHolders: number;
}

/** The gauges of one app. They go when it closes, so calls that it left unfinished are not counted for ever. */
export interface AppState {
  readonly activities: Map<string, Activity>;
  /** By when each job should have run again, in milliseconds since the epoch. */
  deadlines(): ReadonlyMap<string, number>;
  storeUp: boolean;
}

/** The numbers behind one registry, from all apps that use it. */
export class Ledger {
  readonly locks = new Named(() => new LockTotals());
  readonly jobs = new Named(() => new JobTotals());
  readonly apps = new Map<EventBus, AppState>();

  /** Gauges are left alone: they describe the present. */
  reset(): void {
    for (const totals of this.locks.values()) Object.assign(totals, new LockTotals());
    for (const totals of this.jobs.values()) Object.assign(totals, new JobTotals());
  }
}
