import { type Contest, quantile } from './contest.js';
import { RELEASED, type Workload } from './workloads.js';

export interface ArrivalResult {
  name: string;
  /** Milliseconds from a call's arrival to its end. */
  p50: number;
  p99: number;
  /** The highest rate that kept p99 under `P99_LIMIT`. */
  limit?: number;
}

const P99_LIMIT = 100;
/** Three halvings of a factor of two find the limit to within 9%. */
const HALVINGS = 3;
const LOWEST_RATE = 10;
/** The shortest retry delay gives a peer its shortest waits. Auto-pipelining gives it the most room. */
const TUNING = { retry: 1, pipelining: 'on' };

/** Measures calls that arrive at random, however slow the earlier ones are. All contenders get the same calls. */
export async function measureArrivals(contest: Contest, workload: Workload, names: string[]) {
  const ms = Math.ceil((contest.options.rounds * contest.options.ms * workload.length) / 2);
  const durations = new Map(names.map((name) => [name, []]));
  for (const name of names) await contest.warmUp(name, workload, TUNING);
  for (const seed of [1, 2]) {
    for (const name of names) {
      const rate = workload.settings.rate / workload.processes;
      durations
        .get(name)
        .push(...(await contest.run(name, workload, { ...TUNING, rate, seed, ms })).durations);
    }
  }

  const results: ArrivalResult[] = [];
  for (const [name, all] of durations) {
    const [p50, p99] = [quantile(all, 0.5), quantile(all, 0.99)];
    const searches = workload.findLimit && name !== RELEASED;
    results.push({
      name,
      p50,
      p99,
      limit: searches ? await findLimit(contest, workload, name, p99) : undefined,
    });
  }
  return results;
}

/** Doubles or halves the workload's rate, at which it had `p99`, until the limit is passed. Then narrows it down. */
async function findLimit(contest: Contest, workload: Workload, name: string, p99: number) {
  const { rounds, ms } = contest.options;
  const keepsUp = async (rate: number) => {
    const probe = { ...TUNING, rate: rate / workload.processes, seed: 3, ms: rounds * ms, limit: P99_LIMIT };
    const { durations, overloaded } = await contest.run(name, workload, probe);
    return !overloaded && quantile(durations, 0.99) < P99_LIMIT;
  };

  let low = workload.settings.rate;
  if (p99 < P99_LIMIT) {
    while (await keepsUp(low * 2)) low *= 2;
  } else {
    do {
      low /= 2;
      if (low < LOWEST_RATE) return 0;
    } while (!(await keepsUp(low)));
  }
  for (let halving = 1; halving <= HALVINGS; halving++) {
    const middle = low * 2 ** (1 / 2 ** halving);
    if (await keepsUp(middle)) low = middle;
  }
  return low;
}
