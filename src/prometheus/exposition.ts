import { type Activity, BOUNDS, Ledger, type LockTotals } from './ledger.js';

/** What is used of a prom-client `Registry`, in either of its formats. */
export interface MetricsRegistry {
  registerMetric(metric: never): void;
  getSingleMetric(name: string): unknown;
}

interface Sample {
  labels: Record<string, string | number>;
  value: number;
  metricName?: string;
}

interface Family {
  name: string;
  help: string;
  type: 'counter' | 'gauge' | 'histogram';
  /** How prom-client combines the workers of a Node cluster. */
  aggregator: 'sum' | 'min' | 'max';
  samples: (ledger: Ledger) => Sample[];
}

/** Kept on the metrics themselves, so that it goes with `registry.clear()` and both builds find it. */
const LEDGER = Symbol.for('nestjs-distributed-lock:ledger');

const FAMILIES: Family[] = [
  histogram('lock_wait_seconds', 'Time from asking for a lock to getting it or giving up.', 'wait'),
  histogram('lock_hold_seconds', 'Time for which locks were held.', 'hold'),
  gauge('lock_holders', 'Calls that hold a lock.', 'holders'),
  gauge('lock_waiters', 'Calls that wait for a lock.', 'waiters'),
  gauge(
    'lock_long_holders',
    'Calls that have held a lock for more than longHold, and still do.',
    'longHolders',
  ),
  counter('lock_calls_total', 'Lock calls, by how their wait ended.', ({ locks }) =>
    split(locks, 'outcome', ({ calls }) => calls),
  ),
  counter('lock_renewals_total', 'Renewals of leases.', ({ locks }) =>
    split(locks, 'outcome', ({ renewals }) => renewals),
  ),
  counter('lock_losses_total', 'Holds that ended before their holder let go.', ({ locks }) =>
    split(locks, 'reason', ({ losses }) => losses),
  ),
  counter(
    'lock_unlocked_runs_total',
    'Calls that ran without their lock while the store was down.',
    ({ locks }) => byName(locks, ({ unlockedRuns }) => unlockedRuns),
  ),
  counter(
    'lock_duplicates_total',
    'RunOnce calls that did not run, because an earlier one had succeeded.',
    ({ locks }) => byName(locks, ({ duplicates }) => duplicates),
  ),
  counter('lock_hand_offs_total', 'Locks that were handed off or resumed.', ({ locks }) =>
    split(locks, 'step', ({ handOffs }) => handOffs),
  ),
  {
    name: 'lock_job_deadline_timestamp_seconds',
    help: 'The second tick after this process started or last ran the job.',
    type: 'gauge',
    aggregator: 'max',
    samples: ({ jobs, apps }) => {
      const latest = new Map<string, number>();
      for (const [job, deadline] of [...apps.values()].flatMap((app) => [...app.deadlines()])) {
        const name = jobs.admit(job);
        latest.set(name, Math.max(deadline, latest.get(name) ?? 0));
      }
      return [...latest].map(([name, deadline]) => ({ labels: { name }, value: deadline / 1000 }));
    },
  },
  // After the deadlines, which enter the jobs that have yet to run.
  counter('lock_job_runs_total', 'Ticks that this process ran, skipped or found interrupted.', ({ jobs }) =>
    split(jobs, 'outcome', ({ runs }) => runs),
  ),
  counter('lock_job_delays_total', 'Ticks that a failure of the store held up in this process.', ({ jobs }) =>
    byName(jobs, ({ delays }) => delays),
  ),
  {
    name: 'lock_store_up',
    help: '0 while the lock store is down, else 1.',
    type: 'gauge',
    aggregator: 'min',
    samples: ({ apps }) => [
      { labels: {}, value: Number([...apps.values()].every(({ storeUp }) => storeUp)) },
    ],
  },
];

/** The ledger whose numbers `registry` shows. The first call registers the metrics. */
export function ledgerOf(registry: MetricsRegistry): Ledger {
  const registered = FAMILIES.map(
    ({ name }) => registry.getSingleMetric(name) as { [LEDGER]?: Ledger } | undefined,
  );
  const ledger = registered.find((metric) => metric?.[LEDGER])?.[LEDGER] ?? new Ledger();
  for (const [index, { samples, ...description }] of FAMILIES.entries()) {
    if (registered[index]?.[LEDGER]) continue;
    const metric = {
      ...description,
      [LEDGER]: ledger,
      // An OpenMetrics registry renames its counters, so the name is read anew.
      get: (): Promise<object> =>
        Promise.resolve({ ...description, name: metric.name, values: samples(ledger) }),
      reset: () => ledger.reset(),
    };
    registry.registerMetric(metric as never);
  }
  return ledger;
}

function counter(name: string, help: string, samples: Family['samples']): Family {
  return { name, help, type: 'counter', aggregator: 'sum', samples };
}

function byName<T>(totals: Map<string, T>, count: (of: T) => number): Sample[] {
  return [...totals].map(([name, each]) => ({ labels: { name }, value: count(each) }));
}

function split<T>(
  totals: Map<string, T>,
  label: string,
  counts: (of: T) => Record<string, number>,
): Sample[] {
  return [...totals].flatMap(([name, each]) =>
    Object.entries(counts(each)).map(([kind, value]) => ({ labels: { name, [label]: kind }, value })),
  );
}

function gauge(name: string, help: string, field: Exclude<keyof Activity, 'totals'>): Family {
  const samples: Family['samples'] = ({ locks, apps }) =>
    [...locks.keys()].map((lock) => ({
      labels: { name: lock },
      value: [...apps.values()].reduce(
        (sum, { activities }) => sum + (activities.get(lock)?.[field] ?? 0),
        0,
      ),
    }));
  return { name, help, type: 'gauge', aggregator: 'sum', samples };
}

function histogram(name: string, help: string, field: 'wait' | 'hold'): Family {
  const series = ([lock, totals]: [string, LockTotals]): Sample[] => {
    const { counts, sum } = totals[field];
    let count = 0;
    const buckets = [...BOUNDS.map((bound) => bound / 1000), '+Inf'].map((le, bucket) => ({
      metricName: `${name}_bucket`,
      labels: { name: lock, le },
      value: (count += counts[bucket] as number),
    }));
    return [
      ...buckets,
      { metricName: `${name}_sum`, labels: { name: lock }, value: sum / 1000 },
      { metricName: `${name}_count`, labels: { name: lock }, value: count },
    ];
  };
  return {
    name,
    help,
    type: 'histogram',
    aggregator: 'sum',
    samples: ({ locks }) => [...locks].flatMap(series),
  };
}
