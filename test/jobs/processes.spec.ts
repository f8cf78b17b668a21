import { listJobs, LockEngine } from 'nestjs-distributed-lock';
import { RedisServer, useRedis } from '../support/redis-server.js';
import { sleep, until } from '../support/wait.js';
import { Replicas } from './replicas.js';
import { thousandJobs } from './thousand-jobs.js';

const HOUR = 3_600_000;
const kinds = ['own', 'cron', 'interval'];
const redis = useRedis();

jest.setTimeout(90_000);

let fleet: Replicas;
beforeEach(() => (fleet = new Replicas(redis().url)));
afterEach(() => fleet.kill());

const ticksOf = (job: string, type = 'job-ran') => fleet.reports(type, job).map(({ tick }) => tick);
const everySecond = (ticks: number[]) => ticks.map((_, index) => ticks[0] + index * 1000);

/** Waits until each kind of job has run `count` more times. */
async function moreRuns(count: number) {
  const before = kinds.map((job) => ticksOf(job).length);
  await until(() => kinds.every((job, index) => ticksOf(job).length >= before[index] + count));
}

function expectEachTickOnce() {
  for (const job of kinds) {
    const runs = fleet.reports('job-ran', job);
    const ticks = ticksOf(job);
    expect(fleet.reports('started', job)).toHaveLength(ticks.length);
    expect(new Set(ticks).size).toBe(ticks.length);
    // An interval timer drifts, so now and then it steps over a period, as it does without us.
    if (job !== 'interval') expect(ticks).toEqual(everySecond(ticks));
    // The store is on this machine, so its clock is the true one.
    for (const { time, tick } of runs) expect(time - tick).toBeGreaterThanOrEqual(0);
    for (const { time, tick } of runs) expect(time - tick).toBeLessThan(2000);
  }
  expect(fleet.children.map(({ output }) => output).join('')).toBe('');
}

it('a 1 ms job runs each tick once on three replicas whose clocks are periods apart, as they leave', async () => {
  const [right, late] = await fleet.start(...[0, -300, 3500].map((skew) => ({ kinds, skew })));
  await moreRuns(3);
  expect(await fleet.close([right, late])).toEqual([0, 0]);
  await moreRuns(2);
  expect(await fleet.close()).toEqual([0]);
  expectEachTickOnce();
});

it('a replica an hour ahead does not silence one an hour behind, nor does a clock that jumps', async () => {
  const [ahead, behind] = await fleet.load({ kinds, skew: HOUR }, { kinds, skew: -HOUR });
  await fleet.boot(ahead);
  await moreRuns(1);
  ahead.send({ skew: 2 * HOUR });
  await moreRuns(2);
  await fleet.boot(behind);
  await fleet.close([ahead]);
  await moreRuns(2);
  await fleet.close();
  expectEachTickOnce();
});

it('a job longer than its period never overlaps itself, and each tick it misses is reported once', async () => {
  await fleet.start({ takes: 2500 }, { takes: 2500, skew: -1700 });
  await until(() => fleet.reports('started').length === 2);
  await fleet.close();

  const [[, second], [first]] = [fleet.reports('started'), fleet.reports('ended')];
  expect(second.time).toBeGreaterThanOrEqual(first.time);
  const skipped = fleet.reports('job-skipped');
  expect(skipped.length).toBeGreaterThanOrEqual(2);
  expect(skipped).toMatchObject(skipped.map(() => ({ reason: 'overlap' })));
  const all = [...ticksOf('own'), ...ticksOf('own', 'job-skipped')].sort();
  expect(all).toEqual(everySecond(all));
});

it('a tick whose runner is killed is not rerun, and ticks resume within the lease and one period', async () => {
  const lease = 1500;
  const [runner, survivor] = await fleet.load({ lease, takes: 60_000 }, { lease, skew: -2000 });
  const observer = new LockEngine({ redis: redis().url, prefix: fleet.prefix });
  try {
    await fleet.boot(runner);
    const { tick } = await until(async () => (await listJobs(observer.registry))[0]);
    await runner.kill();
    const killedAt = Date.now();
    await fleet.boot(survivor);
    const resumed = await survivor.next('job-ran');
    expect(resumed.tick).toBeGreaterThan(tick);
    expect(resumed.tick - killedAt).toBeLessThanOrEqual(lease + 1000);
  } finally {
    await observer.close();
  }
});

it("replicas read an expression in their process's zone, and run each time of day on one date once", async () => {
  // These zones are a whole day apart, so both reach a time of day together, but on different dates.
  const [east, west] = ['Etc/GMT-14', 'Etc/GMT+10'].map((TZ) => ({ env: { TZ } }));
  const hour = (new Date().getUTCHours() + 14) % 24;
  const expression = `* 0-59 ${hour},${(hour + 1) % 24} * * *`;
  const [first, second] = await fleet.load({ ...west, expression }, { ...east, expression });
  await fleet.boot(first);
  await first.next('job-ran');
  await fleet.boot(second);
  await second.next('job-ran');
  await fleet.close([second]);
  // The east has run this time of a later date, so the west has nothing left to do today.
  const runs = fleet.reports('started').length;
  await sleep(1500);
  expect(fleet.reports('started')).toHaveLength(runs);
});

it('while Redis is down ticks do not run and are logged as errors, and they resume when it is back', async () => {
  const own = await RedisServer.start();
  try {
    fleet = new Replicas(own.url);
    const [replica] = await fleet.start({});
    await replica.next('job-ran');
    await own.kill();
    const downAt = Date.now();
    const { tick } = await until(() => fleet.reports('job-skipped').find(({ tick }) => tick > downAt));
    await until(() => /ERROR.*\bown\b/.test(replica.output));
    await own.resume();
    await until(() => ticksOf('own').some((each) => each > tick));
    expect(ticksOf('own')).not.toContain(tick);
    expect(await fleet.close()).toEqual([0]);
  } finally {
    await own.stop();
  }
});

it('a leader is replaced within 200 ms of a clean shutdown, and within its lease of being killed', async () => {
  const lease = 1500;
  const observer = new LockEngine({ redis: redis().url, prefix: fleet.prefix });
  await fleet.start(...Array(3).fill({ kinds: ['leader'], lease }));
  await until(async () => (await observer.registry.inspect('leader'))?.waiting === 2).finally(() =>
    observer.close(),
  );
  const leader = (term: number) => until(() => fleet.reports('started')[term]);
  expect(fleet.reports('started')).toHaveLength(1);

  const first = await leader(0);
  expect(await fleet.close([first.child])).toEqual([0]);
  const second = await leader(1);
  expect(second.time).toBeGreaterThanOrEqual(fleet.reports('ended')[0].time);
  expect(second.time - fleet.reports('closing')[0].time).toBeLessThan(200);

  await second.child.kill();
  const killedAt = Date.now();
  const third = await leader(2);
  expect(third.time - killedAt).toBeLessThan(lease + 500);
  expect([second.token > first.token, third.token > second.token]).toEqual([true, true]);
});

it('1,000 jobs that fire in the same second on three replicas each run once', async () => {
  expect(await thousandJobs(fleet, 1)).toMatchObject([{ runs: 1000, distinctJobs: 1000, unclaimedRuns: 0 }]);
});
