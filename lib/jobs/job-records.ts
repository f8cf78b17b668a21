import type { Registry } from '../engine/registry.js';

/** A job's last run, as the store keeps it. Times are milliseconds, and moments count from the epoch. */
export interface JobRecord {
  name: string;
  /** The cron expression and its zone, or the interval. */
  schedule: string;
  /** When the run was scheduled. */
  tick: number;
  /** The tick after it, or `null` if there is none. Long past means that the job has stopped running. */
  nextDue: number | null;
  /** `host:pid` of the process that ran it. */
  replica: string;
  /** `null` unless the run has ended. */
  duration: number | null;
  /** `interrupted`: the run reported no end, and nobody holds the job's lock. */
  outcome: 'running' | 'succeeded' | 'failed' | 'interrupted';
}

const FORMAT = 1;
const RUNS = 'run:';
/** Each replaces those before it: a body that succeeded has still failed if its lock turns out lost. */
const STAGES: JobRecord['outcome'][] = ['running', 'succeeded', 'failed'];

/** The key of the lock that a job runs under. */
export function jobKey(name: string): string {
  return `cron:${name}`;
}

/** Stores a run, unless the store has a later one. */
export function writeRun(registry: Registry, { name, ...run }: JobRecord, ttl: number): Promise<unknown> {
  const version = run.tick * STAGES.length + STAGES.indexOf(run.outcome);
  return registry.advanceRecord(RUNS + name, version, JSON.stringify({ format: FORMAT, ...run }), ttl);
}

/** The last run of every job that has run under the registry's prefix, by name. */
export async function listJobs(registry: Registry): Promise<JobRecord[]> {
  const jobs = new Map<string, JobRecord>();
  for await (const keys of registry.scan('record', RUNS)) {
    const names = keys.map((key) => key.slice(RUNS.length));
    for (const job of await Promise.all(names.map((name) => describeJob(registry, name)))) {
      if (job) jobs.set(job.name, job);
    }
  }
  return [...jobs.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

async function describeJob(registry: Registry, name: string): Promise<JobRecord | undefined> {
  const run = await readRun(registry, name);
  if (run?.outcome !== 'running' || (await registry.inspect(jobKey(name)))) return run;
  // It may have ended between the two questions.
  const again = await readRun(registry, name);
  return again?.outcome === 'running' && again.tick === run.tick ? { ...run, outcome: 'interrupted' } : again;
}

async function readRun(registry: Registry, name: string): Promise<JobRecord | undefined> {
  const { version, value } = await registry.readRecord(RUNS + name);
  if (version === 0) return undefined;
  const { format, ...run } = JSON.parse(value) as Omit<JobRecord, 'name'> & { format: number };
  return format === FORMAT ? { name, ...run } : undefined;
}
