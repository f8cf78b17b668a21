import type { Registry } from '../engine/registry.js';
import { pausedJobs } from './pauses.js';

/** A job's last run, as the store keeps it. Times are milliseconds, and moments count from the epoch. */
export interface JobRecord {
  name: string;
  /** The cron expression and its zone, or the interval. */
  schedule: string;
  /** When the run was due. For a run by hand, when it started. */
  tick: number;
  /** The tick after it, or `null` if there is none. Long past means that the job has stopped running. */
  nextDue: number | null;
  /** `host:pid` of the process that ran it. */
  replica: string;
  /** `null` unless the run has ended. */
  duration: number | null;
  /** `interrupted`: the run reported no end, and nobody holds the job's lock. */
  outcome: 'running' | 'succeeded' | 'failed' | 'interrupted';
  /** Whether the job is paused on all replicas. */
  paused: boolean;
}

export interface StoredRun extends Omit<JobRecord, 'paused'> {
  /** Only on a run that may be retried. Such a run is sure to record its end before it lets the lock go. */
  attempt?: number | undefined;
}

const FORMAT = 1;
const RUNS = 'run:';
/** Each replaces those before it: a body that succeeded has still failed if its lock turns out lost. */
const STAGES: JobRecord['outcome'][] = ['running', 'succeeded', 'failed'];

/** The key of the lock that a job runs under. */
export function jobKey(name: string): string {
  return `cron:${name}`;
}

/** Runs are ordered by this moment. A retry counts as a millisecond later, so that it replaces the attempt before. */
export function rankOf({ tick, attempt = 1 }: StoredRun): number {
  return tick + attempt - 1;
}

/** Stores a run, unless the store has a later one. */
export function writeRun(registry: Registry, run: StoredRun, ttl: number): Promise<unknown> {
  const { name, ...value } = run;
  const version = rankOf(run) * STAGES.length + STAGES.indexOf(run.outcome);
  return registry.advanceRecord(RUNS + name, version, JSON.stringify({ format: FORMAT, ...value }), ttl);
}

export async function readRun(registry: Registry, name: string): Promise<StoredRun | undefined> {
  const { version, value } = await registry.readRecord(RUNS + name);
  if (version === 0) return undefined;
  const { format, ...run } = JSON.parse(value) as Omit<StoredRun, 'name'> & { format: number };
  return format === FORMAT ? { name, ...run } : undefined;
}

/** The last run of every job that has run under the registry's prefix, by name. */
export async function listJobs(registry: Registry): Promise<JobRecord[]> {
  return listRuns(registry, new Set(await pausedJobs(registry)));
}

export async function listRuns(registry: Registry, paused: ReadonlySet<string>): Promise<JobRecord[]> {
  const jobs = new Map<string, JobRecord>();
  for await (const keys of registry.scan('record', RUNS)) {
    const runs = await Promise.all(keys.map((key) => describeRun(registry, key.slice(RUNS.length))));
    for (const run of runs) {
      if (!run) continue;
      const { name, schedule, tick, nextDue, replica, duration, outcome } = run;
      jobs.set(name, { name, schedule, tick, nextDue, replica, duration, outcome, paused: paused.has(name) });
    }
  }
  return [...jobs.values()].sort(byName);
}

export function byName(a: { name: string }, b: { name: string }): number {
  return a.name < b.name ? -1 : 1;
}

async function describeRun(registry: Registry, name: string): Promise<StoredRun | undefined> {
  const run = await readRun(registry, name);
  if (run?.outcome !== 'running' || (await registry.inspect(jobKey(name)))) return run;
  // It may have ended between the two questions.
  const again = await readRun(registry, name);
  const unchanged = again?.outcome === 'running' && rankOf(again) === rankOf(run);
  return unchanged ? { ...run, outcome: 'interrupted' } : again;
}
