import fc from 'fast-check';
import { type LockStore, MemoryLockStore, RedisLockStore } from 'nestjs-distributed-lock/core';
import { times } from '../../lib/testing/fleet.js';
import { rewriting } from '../support/rewriting-store.js';
import { useRedis } from '../support/redis-server.js';
import { play } from './play.js';
import { scenarios } from './scenario.js';

// The simulation checks the engine and the TypeScript rules. This test adds what it cannot: Redis and its scripts.
// A seed fixes the scenarios, but not the timing within them: a rare failure may need a few runs to show again.
const SEED = Number(process.env.SEED?.trim() || 1);
const RUNS = Number(process.env.RUNS?.trim() || 120);
/** Scenarios mostly wait. */
const SIDE_BY_SIDE = 15;
const TIMEOUT = 60_000 + RUNS * 500;

const redis = useRedis();

/** Rejects with the first scenario that the model objects to. Otherwise gives how all calls ended. */
async function explore(store: LockStore, runs: number) {
  // Drawn beforehand: drawing one blocks the event loop for longer than the shortest leases of the others.
  const queue = fc.sample(scenarios, { seed: SEED, numRuns: runs }).entries();
  const outcomes: string[] = [];
  let failure: string;
  await times(SIDE_BY_SIDE, async () => {
    for (const [index, scenario] of queue) {
      const { violations, ...result } = await play(scenario, store);
      outcomes.push(...result.outcomes);
      if (violations.length > 0)
        failure ??= [...violations, `SEED=${SEED}, run ${index + 1}:`, fc.stringify(scenario)].join('\n');
      if (failure) return;
    }
  });
  if (failure) throw new Error(failure);
  return outcomes;
}

describe('random calls in every mode, under faults and crashes', () => {
  it(
    'keep to the model on Redis',
    async () => {
      const outcomes = await explore(new RedisLockStore(redis().url), RUNS);

      // The scenarios reach every way for a call to end, and are not all refusals.
      const ways = ['resolved', 'threw', 'cancelled', 'LOCK_BUSY', 'LOCK_LOST', 'LOCK_DEADLOCK'];
      expect([...new Set(outcomes)]).toEqual(expect.arrayContaining(ways));
      expect(outcomes.filter((each) => each === 'resolved').length).toBeGreaterThan(outcomes.length / 5);
    },
    TIMEOUT,
  );

  it(
    'break the model on a store that lets two exclusive holders in',
    async () => {
      const lax = rewriting(new MemoryLockStore(), (operation) =>
        operation.type === 'acquire' && operation.permits === 1 ? { ...operation, permits: 2 } : operation,
      );
      await expect(explore(lax, SIDE_BY_SIDE)).rejects.toThrow(
        /exclusion: an exclusive holder of . is not alone/,
      );
    },
    TIMEOUT,
  );
});
