import { check } from './checker.js';
import { type Plan, runChaos } from './run.js';

const TIMEOUT = 150_000;

async function brokenRules(plan: Omit<Plan, 'seed'>) {
  const { violations } = check(await runChaos({ seed: 1, ...plan }));
  return [...new Set(violations.map(({ rule }) => rule))];
}

describe('the checker fails a chaos run', () => {
  it.concurrent(
    'in which renewals are answered but extend nothing',
    async () => {
      const rules = await brokenRules({
        topology: 'single',
        without: 'renewal',
        only: ['pause-holder'],
        faults: 1,
      });
      expect(rules).toContain('exclusion');
    },
    TIMEOUT,
  );

  it.concurrent(
    'in which grants do not wait for the replicas',
    async () => {
      const rules = await brokenRules({
        topology: 'sentinel',
        without: 'wait',
        only: ['partition-primary-with-a-worker'],
      });
      expect(rules).toContain('exclusion');
    },
    TIMEOUT,
  );

  it.concurrent(
    'in which the resource ignores tokens, although the lock itself is sound',
    async () => {
      const rules = await brokenRules({
        topology: 'single',
        without: 'fencing',
        only: ['pause-holder-past-lease'],
        faults: 2,
      });
      expect(rules).toEqual(['updates']);
    },
    TIMEOUT,
  );
});
