import { listJobs, LockEngine } from 'nestjs-distributed-lock';
import { buildReleased } from '../support/released.js';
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
  'a tick whose runner is killed is run again only with retryInterrupted, and ticks resume within the lease and one period',
  [
    { kinds: ['own', 'retried'], lease, takes: 60_000 },
    { kinds: ['own', 'retried'], lease, skew: -2000 },
  ],
  async (fleet) => {
    const [runner, survivor] = fleet.children;
    const observer = new LockEngine({ redis: fleet.redis, prefix: fleet.prefix });
    try {
      await fleet.boot(runner);
      await until(async () => (await listJobs(observer.registry)).length === 2);
      const [own, retried] = await listJobs(observer.registry);
      await runner.kill();
      const killedAt = Date.now();
      await fleet.boot(survivor);
      await until(() => ticksOf(fleet, 'own').length > 0 && ticksOf(fleet, 'retried').length > 1);
      const [resumed] = ticksOf(fleet, 'own');
      expect(resumed).toBeGreaterThan(own.tick);
      expect(resumed - killedAt).toBeLessThanOrEqual(lease + 1000);
      const [again, next] = fleet.reports('job-ran', 'retried');
      expect([again, next]).toMatchObject([{ tick: retried.tick, attempt: 2 }, { attempt: 1 }]);
    } finally {
      await observer.close();
    }
  },
);

scenario(
  'each tick of a job with a default name runs once through a rolling deploy from the released version, and back',
  [{ released: buildReleased() }, { kinds: ['unnamed'] }, { released: buildReleased() }],
  async (fleet) => {
    const [old, fresh, rolledBack] = fleet.children;
    const ticks = () => ticksOf(fleet, 'Tasks.unnamed');
    const runs = (count: number, before = ticks().length) => until(() => ticks().length >= before + count);
    await fleet.boot(old);
    await runs(1);
    await fleet.boot(fresh);
    await runs(2);
    await fleet.close([old]);
    await runs(1);
    await fleet.boot(rolledBack);
    await runs(1);
    await fleet.close([fresh]);
    await runs(1);
    await fleet.close();
    expect(ticks()).toEqual(everySecond(ticks()));
    expect(fleet.reports('started')).toHaveLength(ticks().length);
    expect(fleet.children.map((child) => child.output).join('')).toBe('');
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
