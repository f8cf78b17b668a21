import { type Contest, median } from './contest.js';
import { candidateSettings, type Workload } from './workloads.js';

export interface LoopResult {
  name: string;
  /** Calls a second: the median of the rounds. */
  rate: number;
  /** Half the range of the rounds, as a share of `rate`. */
  spread: number;
  redisCpu: number;
}

/** Measures callers that each make one call after another. */
export async function measureLoop(
  contest: Contest,
  workload: Workload,
  names: string[],
): Promise<LoopResult[]> {
  const { rounds, ms } = contest.options;
  const entries = [];
  for (const name of names) entries.push({ name, tuning: await tune(contest, workload, name), runs: [] });
  for (let round = 0; round < rounds; round++) {
    for (const { name, tuning, runs } of entries)
      runs.push(await contest.run(name, workload, { ...tuning, ms }));
  }
  return entries.map(({ name, runs }) => {
    const rates = runs.map(({ rate }) => rate);
    const rate = median(rates);
    const spread = (Math.max(...rates) - Math.min(...rates)) / 2 / (rate || 1);
    return { name, rate, spread, redisCpu: median(runs.map(({ redisCpu }) => redisCpu)) };
  });
}

/** Warms a contender up, and gives its best settings. */
async function tune(contest: Contest, workload: Workload, name: string) {
  const candidates = candidateSettings(name, workload);
  await contest.warmUp(name, workload, candidates[0]);
  if (candidates.length === 1) return candidates[0];
  const ms = Math.ceil(contest.options.ms / 2);
  const trials = [];
  for (const tuning of candidates)
    trials.push({ tuning, ...(await contest.run(name, workload, { ...tuning, ms })) });
  return trials.toSorted((a, b) => b.rate - a.rate)[0].tuning;
}
