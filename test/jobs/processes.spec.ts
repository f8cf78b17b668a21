import { listJobs, LockEngine } from 'nestjs-distributed-lock';
import { sleep, until } from '../support/wait.js';
import type { Replicas } from './replicas.js';
import { scenario } from './scenarios.js';

const HOUR = 3_600_000;
const kinds = ['own', 'cron', 'interval'];
const lease = 1500;

const ticksOf = (fleet: Replicas, job: string, type = 'job-ran') =>
  fleet.reports(type, job).map(({ tick }) => tick);
const everySecond = (ticks: number[]) => ticks.map((_, index) => ticks[0] + index * 1000);

/** Waits until each kind of job has run `count` more times. */
async function moreRuns(fleet: Replicas, count: number) {
  const before = kinds.map((job) => ticksOf(fleet, job).length);
  await until(() => kinds.every((job, index) => ticksOf(fleet, job).length >= before[index] + count));
}

function expectEachTickOnce(fleet: Replicas) {
  for (const job of kinds) {
    const runs = fleet.reports('job-ran', job);
    const ticks = ticksOf(fleet, job);
    expect(fleet.reports('started', job)).toHaveLength(ticks.length);
    expect(new Set(ticks).size).toBe(ticks.length);
    // An interval timer drifts, so now and then it steps over a period, as it does without us.
    if (job !== 'interval') expect(ticks).toEqual(everySecond(ticks));
    // The store is on this machine, so its clock is the true one.
    for (const { time, tick } of runs) expect(time - tick).toBeGreaterThanOrEqual(0);
    for (const { time, tick } of runs) expect(time - tick).toBeLessThan(2000);
  }
  // The cron package writes this by itself when it is started on the edge of a second.
  const output = fleet.children.map((child) => child.output).join('');
  expect(output.replace(/^\[Cron\] Missed execution deadline.*\n/gm, '')).toBe('');
}

scenario(
  'a 1 ms job runs each tick once on three replicas whose clocks are periods apart, as they leave',
  [0, -300, 3500].map((skew) => ({ kinds, skew })),
  async (fleet) => {
    const [right, late] = await fleet.boot(...fleet.children);
    await moreRuns(fleet, 3);
    expect(await fleet.close([right, late])).toEqual([0, 0]);
    await moreRuns(fleet, 2);
    expect(await fleet.close()).toEqual([0]);
    expectEachTickOnce(fleet);
  },
);

scenario(
  'a replica an hour ahead does not silence one an hour behind, nor does a clock that jumps',
  [
    { kinds, skew: HOUR },
    { kinds, skew: -HOUR },
  ],
  async (fleet) => {
    const [ahead, behind] = fleet.children;
    await fleet.boot(ahead);
    await moreRuns(fleet, 1);
    ahead.send({ skew: 2 * HOUR });
    await moreRuns(fleet, 2);
    await fleet.boot(behind);
    await fleet.close([ahead]);
    await moreRuns(fleet, 2);
    await fleet.close();
    expectEachTickOnce(fleet);
  },
);

scenario(
  'a job longer than its period never overlaps itself, and each tick it misses is reported once',
  [{ takes: 2500 }, { takes: 2500, skew: -1700 }],
  async (fleet) => {
    await fleet.boot(...fleet.children);
    await until(() => fleet.reports('started').length === 2);
    await fleet.close();

    const [[, second], [first]] = [fleet.reports('started'), fleet.reports('ended')];
    expect(second.time).toBeGreaterThanOrEqual(first.time);
    const skipped = fleet.reports('job-skipped');
    expect(skipped.length).toBeGreaterThanOrEqual(2);
    expect(skipped).toMatchObject(skipped.map(() => ({ reason: 'overlap' })));
    const all = [...ticksOf(fleet, 'own'), ...ticksOf(fleet, 'own', 'job-skipped')].sort();
    expect(all).toEqual(everySecond(all));
  },
);

scenario(
  'a tick whose runner is killed is not rerun, and ticks resume within the lease and one period',
  [
    { lease, takes: 60_000 },
    { lease, skew: -2000 },
  ],
  async (fleet) => {
    const [runner, survivor] = fleet.children;
    const observer = new LockEngine({ redis: fleet.redis, prefix: fleet.prefix });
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
  },
);

// These zones are a whole day apart, so both reach a time of day together, but on different dates.
const hour = (new Date().getUTCHours() + 14) % 24;
const expression = `* 0-59 ${hour},${(hour + 1) % 24} * * *`;
scenario(
  "replicas read an expression in their process's zone, and run each time of day on one date once",
  ['Etc/GMT+10', 'Etc/GMT-14'].map((TZ) => ({ env: { TZ }, expression })),
  async (fleet) => {
    const [first, second] = fleet.children;
    await fleet.boot(first);
    await first.next('job-ran');
    await fleet.boot(second);
    await second.next('job-ran');
    await fleet.close([second]);
    // The east has run this time of a later date, so the west has nothing left to do today.
    const runs = fleet.reports('started').length;
    await sleep(1500);
    expect(fleet.reports('started')).toHaveLength(runs);
  },
);

scenario(
  'while Redis is down ticks do not run and are logged as errors, and they resume when it is back',
  [{}],
  async (fleet, own) => {
    const [replica] = await fleet.boot(...fleet.children);
    await replica.next('job-ran');
    await own.kill();
    const downAt = Date.now();
    const { tick } = await until(() => fleet.reports('job-skipped').find(({ tick }) => tick > downAt));
    await until(() => /ERROR.*\bown\b/.test(replica.output));
    await own.resume();
    await until(() => ticksOf(fleet, 'own').some((each) => each > tick));
    expect(ticksOf(fleet, 'own')).not.toContain(tick);
    expect(await fleet.close()).toEqual([0]);
  },
);
