import { Injectable } from '@nestjs/common';
import fc from 'fast-check';
import { Locked, MemoryLockStore, SingletonCron } from 'nestjs-distributed-lock';
import { LockMetricsModule } from 'nestjs-distributed-lock/prometheus';
import { AggregatorRegistry, Counter, Histogram, register, Registry } from 'prom-client';
import { FaultyStore } from '../../lib/testing/faulty-store.js';
import { record } from '../../src/prometheus/recorder.js';
import { ledgerOf } from '../../src/prometheus/exposition.js';
import { EventBus } from '../../lib/events.js';
import { BOUNDS } from '../../src/prometheus/ledger.js';
import { deferred, until } from '../support/wait.js';
import { useApps } from './app.js';

@Injectable()
class Stock {
  @Locked('stock:<sku>')
  async deduct(sku: string) {}

  @Locked('mail:<to>', { onUnavailable: 'run', wait: 0 })
  async mail(to: string) {}
}

const NO_JOBS = { status: () => [] };
const boot = useApps();
let registry: Registry;
beforeEach(() => (registry = new Registry()));
afterEach(() => jest.restoreAllMocks());

const measured = (options = {}) =>
  boot(options, { imports: [LockMetricsModule.forRoot({ registry })], providers: [Stock] });

async function scrape(from = registry) {
  const lines = (await from.metrics()).split('\n').filter((line) => /^\w/.test(line));
  return Object.fromEntries(lines.map((line) => [line.replace(/ \S+$/, ''), Number(line.split(' ').at(-1))]));
}

it('labels by template or name, never by key', async () => {
  const { module, locks } = await measured();
  for (const sku of ['secret-1', 'secret-2']) await module.get(Stock).deduct(sku);
  await locks.withLock('secret-3', () => undefined, { name: 'a "quoted"\nname' });
  await locks.withLock('secret-4', () => undefined);

  expect(await scrape()).toMatchObject({
    'lock_calls_total{name="stock:<sku>",outcome="acquired"}': 2,
    'lock_wait_seconds_count{name="stock:<sku>"}': 2,
    'lock_hold_seconds_bucket{name="stock:<sku>",le="+Inf"}': 2,
    'lock_hold_seconds_count{name="a \\"quoted\\"\\nname"}': 1,
    'lock_hold_seconds_count{name="metrics.spec.ts"}': 1,
  });
  expect(await registry.metrics()).not.toContain('secret');
});

it("fills its histograms as prom-client's own would be", async () => {
  const times = fc.array(fc.oneof(fc.integer({ min: 0, max: 400_000 }), fc.constantFrom(...BOUNDS)), {
    minLength: 1,
  });
  const property = fc.asyncProperty(times, async (heldFors) => {
    const [ours, theirs, events] = [new Registry(), new Registry(), new EventBus()];
    record(events, ledgerOf(ours), NO_JOBS);
    const buckets = BOUNDS.map((bound) => bound / 1000);
    const histogram = new Histogram({
      name: 'lock_hold_seconds',
      help: 'h',
      labelNames: ['name'],
      buckets,
      registers: [theirs],
    });
    for (const heldFor of heldFors) {
      events.emit({ type: 'released', heldFor, name: 'n', call: 1, keys: [], mode: 'exclusive', token: 1 });
      histogram.observe({ name: 'n' }, heldFor / 1000);
    }
    const expected = (await histogram.get()).values.map(({ metricName, labels, value }) => {
      return { metricName, labels, value: expect.closeTo(value, 6) };
    });
    expect((await ours.getSingleMetric('lock_hold_seconds').get()).values).toEqual(expected);
  });
  await fc.assert(property, { seed: 7, numRuns: 50 });
});

it('follows holders and waiters through every way in which a call ends', async () => {
  const { locks } = await measured({ longHold: 20 });
  const options = { name: 'n' };
  const holder = await locks.acquire('k', options);
  const controller = new AbortController();
  const cancelled = locks.acquire('k', { ...options, signal: controller.signal }).catch(() => undefined);
  const next = locks.acquire('k', options);
  await locks.tryAcquire('k', options);
  await until(async () => (await scrape())['lock_long_holders{name="n"}'] === 1);
  expect(await scrape()).toMatchObject({ 'lock_holders{name="n"}': 1, 'lock_waiters{name="n"}': 2 });

  controller.abort();
  await cancelled;
  await locks.forceRelease('k');
  await expect(holder.release()).rejects.toMatchObject({ code: 'LOCK_LOST' });
  await (await next).release();
  expect(await scrape()).toMatchObject({
    'lock_holders{name="n"}': 0,
    'lock_waiters{name="n"}': 0,
    'lock_long_holders{name="n"}': 0,
    'lock_calls_total{name="n",outcome="acquired"}': 2,
    'lock_calls_total{name="n",outcome="busy"}': 1,
    'lock_calls_total{name="n",outcome="failed"}': 1,
    'lock_wait_seconds_count{name="n"}': 4,
    'lock_losses_total{name="n",reason="removed"}': 1,
    'lock_losses_total{name="n",reason="expired"}': 0,
  });
});

it('counts renewals, an outage and what ran unlocked in it', async () => {
  const store = new FaultyStore(new MemoryLockStore());
  const { module, locks } = await measured({ store, lease: 1500 });
  await locks.acquire('k', { name: 'n' });
  await until(async () => (await scrape())['lock_renewals_total{name="n",outcome="ok"}'] > 0);
  expect((await scrape()).lock_store_up).toBe(1);

  await store.crash();
  await until(async () => (await scrape()).lock_store_up === 0);
  await module.get(Stock).mail('x');
  const samples = await scrape();
  expect(samples['lock_renewals_total{name="n",outcome="failed"}']).toBeGreaterThan(0);
  expect(samples).toMatchObject({
    'lock_losses_total{name="n",reason="expired"}': 1,
    'lock_calls_total{name="mail:<to>",outcome="unavailable"}': 1,
    'lock_unlocked_runs_total{name="mail:<to>"}': 1,
  });
});

it('counts the ticks of jobs', async () => {
  const { engine } = await measured();
  const emit = (type, facts = {}) => engine.events.emit({ type, job: 'j', tick: 0, ...facts });
  emit('job-skipped', { reason: 'overlap' });
  emit('job-ran');
  emit('job-failed');
  expect(await scrape()).toMatchObject({
    'lock_job_runs_total{name="j",outcome="ok"}': 1,
    'lock_job_runs_total{name="j",outcome="failed"}': 1,
    'lock_job_runs_total{name="j",outcome="overlap"}': 1,
    'lock_job_runs_total{name="j",outcome="unavailable"}': 0,
  });
});

it("moves a job's deadline on while it runs, and leaves it to pass once it is stuck", async () => {
  const gate = deferred();
  let stuck = false;
  @Injectable()
  class Tasks {
    @SingletonCron('* * * * * *', { name: 'often' })
    async often() {
      if (stuck) await gate.promise;
    }

    @SingletonCron('0 0 1 1 *', { name: 'yearly', timeZone: 'UTC' })
    async yearly() {}
  }
  await boot({}, { imports: [LockMetricsModule.forRoot({ registry })], providers: [Tasks] });
  expect(await scrape()).toMatchObject({
    'lock_job_deadline_timestamp_seconds{name="yearly"}': Date.UTC(new Date().getUTCFullYear() + 2) / 1000,
    'lock_job_runs_total{name="yearly",outcome="failed"}': 0,
  });
  const deadline = async () => (await scrape())['lock_job_deadline_timestamp_seconds{name="often"}'];
  const first = await deadline();
  await until(async () => (await deadline()) > first);
  stuck = true;
  await until(async () => (await deadline()) < Date.now() / 1000);
  gate.resolve();
  await until(async () => (await deadline()) > Date.now() / 1000);
});

it('does not go below zero for calls that began before it was listening', async () => {
  const { locks, engine } = await boot();
  const holder = await locks.acquire('k');
  const waiter = locks.withLock('k', () => undefined);
  record(engine.events, ledgerOf(registry), NO_JOBS);
  await locks.acquire('other');
  await holder.release();
  await waiter;
  expect(await scrape()).toMatchObject({
    'lock_holders{name="metrics.spec.ts"}': 1,
    'lock_waiters{name="metrics.spec.ts"}': 0,
  });
});

it('caps the series when ids are put in name, and warns once', async () => {
  const warn = jest.spyOn(process, 'emitWarning').mockImplementation();
  const { locks } = await measured();
  await Promise.all(
    Array.from({ length: 2000 }, (_, id) => locks.withLock(`k${id}`, () => id, { name: `n${id}` })),
  );
  const samples = await scrape();
  expect(Object.keys(samples).filter((series) => series.startsWith('lock_holders'))).toHaveLength(501);
  expect(samples).toMatchObject({
    'lock_hold_seconds_count{name="(other)"}': 1500,
    'lock_holders{name="(other)"}': 0,
  });
  expect(warn).toHaveBeenCalledTimes(1);
});

it('adds up two apps on one registry, and drops the holds that a closed app left open', async () => {
  const [first, second] = [await measured(), await measured()];
  for (const { locks } of [first, second]) await locks.acquire('k');
  expect((await scrape())['lock_holders{name="metrics.spec.ts"}']).toBe(2);
  await first.module.close();
  expect(await scrape()).toMatchObject({
    'lock_holders{name="metrics.spec.ts"}': 1,
    'lock_calls_total{name="metrics.spec.ts",outcome="acquired"}': 2,
    'lock_losses_total{name="metrics.spec.ts",reason="shutdown"}': 1,
  });
});

it('uses the global registry by default, counts once if imported twice, and starts anew after clear()', async () => {
  for (let round = 0; round < 2; round++) {
    const imports = [LockMetricsModule.forRoot(), LockMetricsModule.forRootAsync({ useFactory: () => ({}) })];
    await (await boot({}, { imports })).locks.withLock('k', () => undefined);
    expect((await scrape(register))['lock_hold_seconds_count{name="metrics.spec.ts"}']).toBe(1);
    register.clear();
  }
});

it('keeps its gauges through resetMetrics()', async () => {
  const lock = await (await measured()).locks.acquire('k');
  registry.resetMetrics();
  expect(await scrape()).toMatchObject({
    'lock_holders{name="metrics.spec.ts"}': 1,
    'lock_wait_seconds_count{name="metrics.spec.ts"}': 0,
  });
  await lock.release();
  expect(await scrape()).toMatchObject({
    'lock_holders{name="metrics.spec.ts"}': 0,
    'lock_hold_seconds_count{name="metrics.spec.ts"}': 1,
  });
});

it('works with OpenMetrics, default labels and the aggregation of workers', async () => {
  await (await measured()).locks.withLock('k', () => undefined);
  const json = await registry.getMetricsAsJSON();
  expect(await scrape(AggregatorRegistry.aggregate([json, json]))).toMatchObject({
    'lock_hold_seconds_count{name="metrics.spec.ts"}': 2,
    lock_store_up: 1,
  });

  registry.setContentType(Registry.OPENMETRICS_CONTENT_TYPE);
  registry.setDefaultLabels({ app: 'shop' });
  await registry.metrics();
  await measured();
  const text = await registry.metrics();
  expect(text.match(/# TYPE lock_calls\w* counter/g)).toEqual(['# TYPE lock_calls counter']);
  expect(text).toContain('lock_calls_total{name="metrics.spec.ts",outcome="acquired",app="shop"} 1\n');
});

it('refuses wrong options, and a name that the app uses itself', async () => {
  const bootWith = (options) => boot({}, { imports: [LockMetricsModule.forRoot(options)] });
  await expect(bootWith({ register })).rejects.toThrow("no option 'register'");
  await expect(bootWith({ registry: {} })).rejects.toThrow('must be a Registry');
  new Counter({ name: 'lock_holders', help: 'h', registers: [registry] });
  await expect(measured()).rejects.toThrow('lock_holders has already been registered');
});
