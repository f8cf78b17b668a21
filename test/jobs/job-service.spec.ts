import { Inject } from '@nestjs/common';
import { Cron, Interval, ScheduleModule } from '@nestjs/schedule';
import { JobService, LockService, SingletonCron, WhileLeader } from 'nestjs-distributed-lock';
import { LockMetricsModule } from 'nestjs-distributed-lock/prometheus';
import { Registry } from 'prom-client';
import { deferred } from '../support/wait.js';
import { pass, passUntil, settle, wireTo } from './apps.js';
import { START, useEverySecond } from './every-second.js';

const { fleet, summary, replica } = useEverySecond();
const EVERY_SECOND = '* * * * * *';
const UTC = { timeZone: 'UTC' };

async function emptyApp(options = {}) {
  const wire = wireTo(fleet.store);
  const app = await fleet.boot([], { store: wire, ...options });
  return { app, wire, jobs: app.get(JobService), locks: app.get(LockService) };
}

describe('add and remove', () => {
  it('runs each tick once on the replicas that have the job, until the last one removes it', async () => {
    const body = jest.fn();
    const replicas = [await emptyApp(), await emptyApp(), await emptyApp()];
    for (const { jobs } of replicas) await jobs.add('invoice:1', EVERY_SECOND, body);
    for (const { jobs } of replicas) {
      await pass(1000);
      expect(await jobs.remove('invoice:1')).toBe(true);
    }
    await pass(2000, 1000);
    expect(summary()).toEqual(['1 job-ran', '2 job-ran', '3 job-ran']);
    expect(body).toHaveBeenCalledTimes(3);
    expect(await replicas[0].jobs.remove('invoice:1')).toBe(false);
    expect(jest.getTimerCount()).toBe(0);
  });

  it('a job that is added again with another schedule neither repeats a tick nor overlaps its run', async () => {
    const { jobs } = await emptyApp();
    const gate = deferred();
    await jobs.add('sync', EVERY_SECOND, () => gate.promise);
    await pass(1000);
    await jobs.remove('sync');
    await jobs.add('sync', '*/2 * * * * *', () => undefined, { catchUp: true });
    await passUntil(() => fleet.events.length > 0);
    gate.resolve();
    await passUntil(() => fleet.events.length === 3);
    expect(summary()).toEqual(['1 job-ran', '2 overlap', '4 job-ran']);
  });

  it('a job that is added during the boot waits for its end', async () => {
    const booted = deferred();
    class Tenants {
      constructor(@Inject(JobService) readonly jobs: JobService) {}

      async onModuleInit() {
        await this.jobs.add('invoice:1', EVERY_SECOND, () => undefined);
        await booted.promise;
      }
    }
    const booting = fleet.boot([Tenants]);
    await pass(2000, 1000);
    booted.resolve();
    await booting;
    await pass(1000);
    expect(summary()).toEqual(['3 job-ran']);
  });

  it('a job that is added inside a lock does not run inside it', async () => {
    const { jobs, locks } = await emptyApp();
    const gate = deferred();
    const body = jest.fn(() => locks.tryAcquire('tenant'));
    const holding = locks.withLock('tenant', async () => {
      await jobs.add('invoice:1', EVERY_SECOND, body);
      await pass(1000);
      await gate.promise;
    });
    while (fleet.events.length === 0) await settle();
    gate.resolve();
    await holding;
    expect(await body.mock.results[0].value).toBeNull();
  });

  it.each([
    ['a name that is taken', (jobs) => jobs.add('Tasks.run', EVERY_SECOND, jest.fn()), /already a job/],
    ['no name', (jobs) => jobs.add(undefined, EVERY_SECOND, jest.fn()), /name must be/],
    ['no function', (jobs) => jobs.add('a', EVERY_SECOND), /a function/],
    ['a bad expression', (jobs) => jobs.add('a', '0 25 * * *', jest.fn()), /hour: 25/],
    ['an unknown option', (jobs) => jobs.add('a', EVERY_SECOND, jest.fn(), { tz: 'UTC' }), /no option 'tz'/],
    ['removing a decorated job', (jobs) => jobs.remove('Tasks.run'), /Pause it/],
    ['running an unknown job', (jobs) => jobs.run('a'), /no job named "a"/],
  ])('rejects %s', async (_, call, message) => {
    const jobs = (await replica(jest.fn())).app.get(JobService);
    await expect(call(jobs)).rejects.toMatchObject({
      code: 'LOCK_USAGE',
      message: expect.stringMatching(message),
    });
    expect(await jobs.list()).toMatchObject([{ name: 'Tasks.run' }]);
  });

  it('10,000 idle jobs have one timer, and send the store no more than one job does', async () => {
    const { jobs, wire } = await emptyApp();
    for (let id = 0; id < 10_000; id++) await jobs.add(`invoice:${id}`, `${id % 60} 2 * * *`, () => 0, UTC);
    await settle();
    const sent = wire.sent.length;
    await pass(13.9 * 3_600_000, 600_000);
    expect(jest.getTimerCount()).toBe(1);
    // The store's clock is read at each half of the way.
    expect(wire.sent.slice(sent)).toMatchObject(Array(4).fill({ key: 'clock' }));
  });
});

describe('run', () => {
  it('runs under the lock, is recorded and reported, and uses up no tick', async () => {
    const body = jest.fn((locks) => locks.current().keys);
    const jobs = (await replica(body)).app.get(JobService);
    await pass(1400, 200);
    await jobs.run('Tasks.run');
    expect(await jobs.list()).toMatchObject([
      { tick: START + 1400, outcome: 'succeeded', nextDue: START + 2000 },
    ]);
    await pass(600);
    expect(summary()).toEqual(['1 job-ran', '1.4 job-ran', '2 job-ran']);
    expect(body).toHaveNthReturnedWith(2, ['cron:Tasks.run']);
  });

  it('rejects with what the job throws, and is recorded also in the millisecond of a tick', async () => {
    const error = new Error('no such table');
    const jobs = (await replica(jest.fn().mockReturnValueOnce(0).mockRejectedValue(error))).app.get(
      JobService,
    );
    await pass(1000);
    await expect(jobs.run('Tasks.run')).rejects.toBe(error);
    expect(await jobs.list()).toMatchObject([{ outcome: 'failed' }]);
  });

  it('does not run beside another run, even when that run asks for it', async () => {
    const { jobs } = await emptyApp();
    const body = jest.fn(() => jobs.run('self'));
    await jobs.add('self', undefined, body, { disabled: true, wait: 0 });
    await expect(jobs.run('self')).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    expect(body).toHaveBeenCalledTimes(1);
  });
});

describe('pause', () => {
  it('holds for all replicas and across restarts, and its ticks are not caught up', async () => {
    const body = jest.fn();
    const options = { catchUp: true };
    const first = [await replica(body, options), await replica(body, options)];
    const { jobs } = await emptyApp();
    await pass(1000);
    expect([await jobs.pause('Tasks.run'), await jobs.pause('Tasks.run')]).toEqual([true, false]);
    await pass(1000);
    for (const { app } of first) await app.close();
    const second = await replica(body, options);
    await pass(1000);
    expect(await jobs.list()).toMatchObject([{ name: 'Tasks.run', tick: START + 1000, paused: true }]);
    expect([await jobs.resume('Tasks.run'), await jobs.resume('Tasks.run')]).toEqual([true, false]);
    await second.app.close();
    await replica(body, options);
    await pass(1000);
    expect(summary()).toEqual(['1 job-ran', '2 paused', '3 paused', '4 job-ran']);
    expect(body).toHaveBeenCalledTimes(2);
    expect([...fleet.errors, ...fleet.warnings]).toEqual([]);
  });

  it('outlasts the other records, and does not stop a run by hand', async () => {
    const { jobs } = await emptyApp();
    const body = jest.fn();
    await jobs.pause('yearly');
    await jobs.add('yearly', '0 0 1 1 *', body);
    await pass(800 * 86_400_000, 50 * 86_400_000);
    expect(body).not.toHaveBeenCalled();
    await jobs.run('yearly');
    expect(body).toHaveBeenCalledTimes(1);
  });

  it('is counted, and keeps the job from looking stopped', async () => {
    const registry = new Registry();
    const { jobs } = await emptyApp({ imports: [LockMetricsModule.forRoot({ registry })] });
    await jobs.add('sync', EVERY_SECOND, jest.fn());
    await jobs.pause('sync');
    await registry.metrics();
    await pass(5000, 1000);
    const metrics = await registry.metrics();
    expect(metrics).toContain('lock_job_runs_total{name="sync",outcome="paused"} 5');
    expect(metrics).toContain(`lock_job_deadline_timestamp_seconds{name="sync"} ${START / 1000 + 7}`);
    await jobs.remove('sync');
    expect(await registry.metrics()).not.toContain('lock_job_deadline_timestamp_seconds{');
  });
});

it('list has the jobs that have run anywhere, those of this process, and those that are paused', async () => {
  await replica(jest.fn());
  const { jobs } = await emptyApp();
  await jobs.add('nightly', '0 2 * * *', jest.fn(), UTC);
  await jobs.pause('unknown');
  await pass(1000);
  const noRun = { tick: null, replica: null, duration: null, outcome: null };
  expect(await jobs.list()).toEqual([
    expect.objectContaining({ name: 'Tasks.run', tick: START + 1000, outcome: 'succeeded', paused: false }),
    {
      ...noRun,
      name: 'nightly',
      schedule: '0 2 * * * (UTC)',
      nextDue: Date.parse('2026-06-02T02:00Z'),
      paused: false,
    },
    { ...noRun, name: 'unknown', schedule: null, nextDue: null, paused: true },
  ]);
});

it('current gives the run, also inside another lock, and nothing outside the run or after it', async () => {
  const seen = [];
  const later = deferred();
  const { app, tasks } = await replica(async (locks) => {
    await locks.withLock('inner', () => seen.push(jobs.current()));
    void later.promise.then(() => seen.push(jobs.current()));
  });
  const jobs = app.get(JobService);
  await pass(1000);
  later.resolve();
  await tasks.run();
  await settle();
  expect(seen).toEqual([
    { name: 'Tasks.run', tick: START + 1000, attempt: 1 },
    undefined,
    undefined,
    undefined,
  ]);
});

it.each([false, 'false'])('with jobs: %j a process takes no ticks and does not lead', async (flag) => {
  const body = jest.fn();
  class Tasks {
    @SingletonCron(EVERY_SECOND) own() {
      body();
    }
    @Cron(EVERY_SECOND) @SingletonCron() cron() {
      body();
    }
    @Interval(1000) @SingletonCron() interval() {
      body();
    }
    @WhileLeader('relay') async lead() {
      body();
    }
  }
  const jobs = (await fleet.boot([Tasks], { jobs: flag, imports: [ScheduleModule.forRoot()] })).get(
    JobService,
  );
  await jobs.add('added', EVERY_SECOND, body);
  await pass(3000, 1000);
  expect(body).not.toHaveBeenCalled();
  await jobs.run('Tasks.own');
  expect(body).toHaveBeenCalledTimes(1);
  expect(await jobs.list()).toContainEqual(expect.objectContaining({ name: 'added', nextDue: START + 4000 }));
});
