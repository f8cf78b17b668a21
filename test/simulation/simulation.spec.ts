import { join } from 'node:path';
import { Child } from '../support/child.js';
import { buildReleased } from '../support/released.js';
import { PLANTED_BUGS } from './planted-bugs.js';

// `npm run test:simulation -- --seed <n> --trace` shows a failed scenario step by step.
const SEED = Number(process.env.SEED?.trim() || 1);
const RUNS = Number(process.env.RUNS?.trim() || 4000);
const TIMEOUT = 120_000 + RUNS * 10;

// Here, where no test's timeout is running.
buildReleased();

let explorer: Child;
beforeAll(() => void (explorer = new Child(join(__dirname, 'explorer.ts'))));
afterAll(() => explorer.kill());
jest.setTimeout(TIMEOUT);

async function ask(question: object) {
  explorer.send(question);
  return (await explorer.next('result', TIMEOUT)).result;
}

it('replays a seed step for step, whatever ran before it', async () => {
  const seeds = Array.from({ length: 80 }, (_, index) => SEED + index);
  const traces = await ask({ traces: seeds });
  const again = await ask({ traces: seeds.toReversed() });

  expect(JSON.stringify(again.toReversed())).toBe(JSON.stringify(traces));
  expect(new Set(traces.map(String)).size).toBe(seeds.length);
});

it('keeps the guarantees in random scenarios, which reach every situation that matters', async () => {
  const { played, failures, reached } = await ask({ exploration: { seed: SEED, runs: RUNS } });

  expect(failures).toEqual([]);
  expect(played).toBe(RUNS);
  expect(Object.keys(reached)).toEqual(
    expect.arrayContaining([
      ...['resolved', 'threw', 'cancelled', 'LOCK_BUSY', 'LOCK_UNAVAILABLE', 'LOCK_LOST'],
      ...['LOCK_DEADLOCK', 'LOCK_DUPLICATE', 'a scope: resolved', 'a scope: LOCK_LOST', 'a resumed lock'],
      ...['a grant in a hint', 'failover in a hand-over', 'kill in a hand-over', 'the released rules'],
      ...['an idle waiter', 'a returning waiter', 'a tick'],
    ]),
  );
  expect(reached.resolved).toBeGreaterThan(RUNS * 0.8);
});

it.each(Object.entries(PLANTED_BUGS))('catches the planted bug %s', async (bug, { rule, theme }) => {
  const { failures } = await ask({ exploration: { seed: 1, runs: 20_000, bug, rule, theme } });
  expect(failures).toHaveLength(1);
});
