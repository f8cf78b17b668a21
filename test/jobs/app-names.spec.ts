import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { SingletonCron } from 'nestjs-distributed-lock';
import { fakeClock, pass, passUntil, useApps, wireTo } from './apps.js';

const DAY = 86_400_000;
const fleet = useApps();
const root = mkdtempSync(join(tmpdir(), 'lock-apps-'));
for (const name of ['shop', 'billing', 'monorepo']) {
  mkdirSync(join(root, name, 'dist'), { recursive: true });
  writeFileSync(join(root, name, 'package.json'), JSON.stringify({ name }));
  writeFileSync(join(root, name, 'dist/package.json'), JSON.stringify({ type: 'module' }));
}
afterAll(() => rmSync(root, { recursive: true }));

const [SHOP, BILLING] = ['shop/dist/main.js', 'billing/dist/main.js'];
let runs: string[];
beforeEach(() => {
  fakeClock('2026-06-01T12:00Z');
  runs = [];
});

/** Boots an app as if it had been started with `node <main>`. */
async function boot(main: string, options = {}, { expression = '* * * * * *', ...jobOptions } = {}) {
  class TasksService {
    @SingletonCron(expression, jobOptions)
    handleCron() {
      runs.push(main);
    }
  }
  const real = process.argv[1];
  process.argv[1] = join(root, main);
  return fleet.boot([TasksService], options).finally(() => (process.argv[1] = real));
}

it.each([
  [SHOP, BILLING, /"TasksService\.handleCron" belongs to the app "shop".*"billing".*own name.*own prefix/],
  ['shop', 'billing', /"shop".*"billing"/],
  [
    'monorepo/dist/apps/a/main.js',
    'monorepo/dist/apps/b/main.js',
    /"monorepo\/apps\/a".*"monorepo\/apps\/b"/,
  ],
])('beside %s, %s with the same default name does not boot', async (first, second, message) => {
  await boot(first);
  await expect(boot(second)).rejects.toThrow(message);
  await pass(2000, 1000);
  expect(runs).toEqual([first, first]);
});

it('only one of two apps that boot at the same moment starts', async () => {
  const wires = [wireTo(fleet.store), wireTo(fleet.store)];
  const apps = [];
  for (const [index, main] of [SHOP, BILLING].entries()) {
    wires[index].fault = () => 'fail';
    apps.push(await boot(main, { store: wires[index] }));
  }
  // Neither could ask at boot, so both ask before their first claim.
  for (const wire of wires) wire.fault = () => undefined;
  await passUntil(() => runs.length === 2);
  expect(new Set(runs).size).toBe(1);
  expect(fleet.errors).toContainEqual(expect.stringContaining('belongs to the app'));
});

it.each([
  ['another main file', SHOP, 'shop/dist/worker.js'],
  ['its sources', 'monorepo/dist/apps/a/main.js', 'monorepo/apps/a/src/main.ts'],
  ['a script of the monorepo', 'monorepo/dist/apps/a/main.js', 'monorepo/tools/seed.js'],
  ['a test runner', SHOP, 'billing/node_modules/jest/bin/jest.js'],
])('an app shares its job with a process that is started from %s', async (_, first, second) => {
  await boot(first);
  await boot(second);
  await pass(2000, 1000);
  expect(runs).toHaveLength(2);
  expect([...fleet.errors, ...fleet.warnings]).toEqual([]);
});

it('two apps each run all their ticks under their own prefix', async () => {
  await boot(SHOP, { prefix: 'shop:' });
  await boot(BILLING, { prefix: 'billing:' });
  await pass(2000, 1000);
  expect(runs.sort()).toEqual([BILLING, BILLING, SHOP, SHOP]);
});

it('a renamed package that spells the name out shares the job with its old replicas', async () => {
  await boot(SHOP);
  await boot(BILLING, {}, { name: 'TasksService.handleCron' } as never);
  await pass(2000, 1000);
  expect(runs).toHaveLength(2);
});

it('an app that takes no ticks neither needs the name nor keeps it', async () => {
  await boot(BILLING, { jobs: false });
  await boot(SHOP);
  await boot(BILLING, {}, { disabled: true } as never);
  await pass(1000);
  expect(runs).toEqual([SHOP]);
});

it('an app keeps the name for as long as it runs, and for 35 days after', async () => {
  const weekly = { expression: '0 0 * * 0' };
  const shop = await boot(SHOP, {}, weekly);
  await pass(70 * DAY, DAY);
  await shop.close();
  await expect(boot(BILLING, {}, weekly)).rejects.toThrow('belongs to the app');
  await pass(36 * DAY);
  await boot(BILLING, {}, weekly);
});
