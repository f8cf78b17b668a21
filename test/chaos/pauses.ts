import type { History } from './history.js';

/**
 * For each kind of fault, the longest time in which no call entered, on any key and in any worker, and the longest
 * such time after the fault had ended. Faults that struck together with another are left out.
 */
export function longestPauses({ calls, faults }: Pick<History, 'calls' | 'faults'>) {
  const entries = calls.flatMap(({ enteredAt }) => enteredAt ?? []).sort((one, other) => one - other);
  const longestGap = (from: number, to: number) => {
    const times = [from, ...entries.filter((time) => time > from && time < to), to];
    return times.slice(1).reduce((most, time, index) => Math.max(most, time - times[index]), 0);
  };
  const pauses = new Map<string, { longest: number; afterFault: number }>();
  for (const { name, from, to, recovery = Infinity } of faults) {
    if (name.includes('+')) continue;
    const { longest = 0, afterFault = 0 } = pauses.get(name) ?? {};
    pauses.set(name, {
      longest: Math.max(longest, longestGap(from, to + recovery)),
      afterFault: Math.max(afterFault, longestGap(to, to + recovery)),
    });
  }
  return pauses;
}
