import { type Settings, simulate } from './simulation.js';
import type { Rule } from './world.js';

export interface Exploration extends Settings {
  /** The first seed. */
  seed: number;
  runs: number;
  /** It stops after so many scenarios have failed. */
  failures?: number;
  /** Only this rule counts. */
  rule?: Rule;
}

/** Plays the scenarios of consecutive seeds. Gives those that failed, and how many reached each situation. */
export async function explore({ seed: first, runs, failures: most = 1, rule, ...settings }: Exploration) {
  const failures: { seed: number; rule: Rule; detail: string }[] = [];
  const reached: Record<string, number> = {};
  let played = 0;
  while (played < runs && failures.length < most) {
    const seed = first + played++;
    const result = await simulate(seed, settings);
    for (const situation of result.reached) reached[situation] = (reached[situation] ?? 0) + 1;
    const violation = result.violations.find((each) => !rule || each.rule === rule);
    if (violation) failures.push({ seed, ...violation });
  }
  return { played, failures, reached };
}
