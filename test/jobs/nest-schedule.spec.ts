import { AsyncLocalStorage } from 'node:async_hooks';
import { Inject } from '@nestjs/common';
import { Cron, Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import { CronTime } from 'cron';
import { Locked, SingletonCron } from 'nestjs-distributed-lock';
import { deferred } from '../support/wait.js';
import { fakeClock, pass, settle, useApps } from './apps.js';

const fleet = useApps();
const EVERY_SECOND = '* * * * * *';
const START = Date.parse('2026-06-01T12:00Z');
const seconds = () => fleet.ticks().map((tick) => (Date.parse(tick) - START) / 1000);

let body: jest.Mock;
beforeEach(() => {
  fakeClock('2026-06-01T12:00Z');
  body = jest.fn();
});

async function replica(schedule: MethodDecorator, scheduleOptions?) {
  class Tasks {
    @schedule
    @SingletonCron()
    async run(...args) {
      return body(...args);
    }
  }
  const app = await fleet.boot([Tasks], { imports: [ScheduleModule.forRoot(scheduleOptions)] });
  return { tasks: app.get(Tasks), registry: app.get(SchedulerRegistry) };
}

async function cronJob(expression, options = {}) {
  const { registry } = await replica(Cron(expression, { name: 'report', ...options }));
  return registry.getCronJob('report');
}

it('protects a @Cron or @Interval above or below, also with other decorators between', async () => {
  class Tasks {
    @Cron(EVERY_SECOND) @SingletonCron() cronAbove() {}
    @SingletonCron() @Cron(EVERY_SECOND) cronBelow() {}
    @Interval(1000) @SingletonCron() intervalAbove() {}
    @SingletonCron() @Interval('named interval', 1000) intervalBelow() {}
    @Cron(EVERY_SECOND, { name: 'named cron' }) @Locked('a') @SingletonCron() async between() {}
    @Locked('b') @SingletonCron({ name: 'ours' }) @Cron(EVERY_SECOND, { name: 'theirs' }) async outside() {}
    @Cron(EVERY_SECOND) unprotected() {
      body();
    }
  }
  await Promise.all([1, 2, 3].map(() => fleet.boot([Tasks], { imports: [ScheduleModule.forRoot()] })));
  await pass(1000);
  expect(fleet.events.map(({ type, job }) => `${type} ${job}`).sort()).toEqual(
    ['Tasks.cronAbove', 'Tasks.cronBelow', 'Tasks.intervalAbove', 'named cron', 'named interval', 'ours'].map(
      (job) => `job-ran ${job}`,
    ),
  );
  expect(body).toHaveBeenCalledTimes(3);
});

it.each([
  ['@Cron', () => Cron(EVERY_SECOND)],
  ['@Interval', () => Interval(1000)],
])('with %s, a direct call at the very moment of a tick is not that tick', async (_, schedule) => {
  const { tasks } = await replica(schedule());
  await pass(1000);
  await tasks.run();
  await tasks.run(undefined);
  expect(body.mock.calls).toEqual([[], [], [undefined]]);
  expect(seconds()).toEqual([1]);
});

it('runs a tick once when cron, having missed a deadline, fires twice in a row', async () => {
  const job = await cronJob(EVERY_SECOND);
  const warn = jest.spyOn(console, 'warn').mockImplementation();
  // As when the process is held up between working out the next time and reading the clock.
  jest.spyOn(job.cronTime, 'getTimeout').mockReturnValueOnce(-4);
  await pass(2000, 1000);
  expect(warn.mock.calls).toEqual([[expect.stringContaining('Executing immediately')]]);
  warn.mockRestore();
  expect(body).toHaveBeenCalledTimes(2);
  expect(seconds()).toEqual([1, 2]);
});

it('does not run in an app without the lock module', async () => {
  class Tasks {
    @Cron(EVERY_SECOND) @SingletonCron() run() {
      body();
    }
  }
  const error = jest.fn();
  const app = await Test.createTestingModule({ imports: [ScheduleModule.forRoot()], providers: [Tasks] })
    .setLogger({ log() {}, warn() {}, error })
    .compile();
  await app.init();
  await pass(1000);
  await app.close();
  expect(String(error.mock.calls[0][0])).toContain('Tasks.run needs a lock');
  expect(body).not.toHaveBeenCalled();
});

describe('through SchedulerRegistry', () => {
  it.each([{ name: 'report' }, {}])('a @Cron with %j is stopped, started and deleted', async (options) => {
    const { registry } = await replica(Cron(EVERY_SECOND, options));
    const [[name, job], ...others] = registry.getCronJobs();
    expect(others).toEqual([]);
    await pass(1000);
    await job.stop();
    await pass(2000, 1000);
    job.start();
    await pass(1000);
    registry.deleteCronJob(name);
    await pass(2000, 1000);
    expect(seconds()).toEqual([1, 4]);
    expect(fleet.events).toHaveLength(2);
  });

  it('a job stopped on one replica goes on running on another', async () => {
    await (await cronJob(EVERY_SECOND)).stop();
    await cronJob(EVERY_SECOND);
    await pass(2000, 1000);
    expect(seconds()).toEqual([1, 2]);
  });

  it('setTime moves the ticks, to sooner and to later', async () => {
    const jobs = [await cronJob('0 0 1 1 *'), await cronJob('0 0 1 1 *')];
    const setTime = (expression) => {
      // Each copy of cron accepts only its own CronTime.
      for (const job of jobs)
        job.setTime(new (job.cronTime.constructor as typeof CronTime)(expression) as never);
    };
    await pass(5000);
    setTime(EVERY_SECOND);
    await pass(2000, 1000);
    setTime('*/7 * * * * *');
    await pass(8000, 1000);
    expect(fleet.events.map(({ type }) => type)).toEqual(Array(3).fill('job-ran'));
    expect(seconds()).toEqual([6, 7, 14]);
  });

  it('fireOnTick is a direct call, even while the job is stopped', async () => {
    const job = await cronJob(EVERY_SECOND);
    await pass(1000);
    await job.fireOnTick();
    await job.stop();
    await job.fireOnTick();
    await settle();
    expect(body).toHaveBeenCalledTimes(3);
    expect(seconds()).toEqual([1]);
  });

  it.each([false, true])('fireOnTick works from a bootstrap hook (disabled %s)', async (disabled) => {
    class Tasks {
      constructor(@Inject(SchedulerRegistry) readonly registry: SchedulerRegistry) {}

      @Cron(EVERY_SECOND, { name: 'report' })
      @SingletonCron({ disabled })
      run() {
        body();
      }

      async onApplicationBootstrap() {
        await this.registry.getCronJob('report').fireOnTick();
      }
    }
    await fleet.boot([Tasks], { imports: [ScheduleModule.forRoot()] });
    await settle();
    expect(body).toHaveBeenCalledTimes(1);
    await pass(2000, 1000);
    expect(body).toHaveBeenCalledTimes(disabled ? 1 : 3);
  });

  it('a job started in a request does not run in the context of that request', async () => {
    const context = new AsyncLocalStorage();
    const job = await cronJob('0 0 1 1 *', { disabled: true });
    body.mockImplementation(() => context.getStore());
    await context.run('request', () => {
      job.setTime(new (job.cronTime.constructor as typeof CronTime)(EVERY_SECOND) as never);
      job.start();
      // Fake timers carry no context of their own.
      return pass(1000);
    });
    expect(body.mock.results).toEqual([{ type: 'return', value: undefined }]);
  });

  it('an @Interval is cleared', async () => {
    const { registry } = await replica(Interval('poll', 1000));
    await pass(1000);
    clearInterval(registry.getInterval('poll'));
    await pass(2000, 1000);
    expect(seconds()).toEqual([1]);
  });
});

describe('the options of @Cron', () => {
  it('disabled', async () => {
    const job = await cronJob(EVERY_SECOND, { disabled: true });
    await pass(2000, 1000);
    job.start();
    await pass(1000);
    expect(seconds()).toEqual([3]);
  });

  it('initialDelay', async () => {
    await cronJob(EVERY_SECOND, { initialDelay: 2500 });
    await pass(4000, 500);
    expect(seconds()).toEqual([3, 4]);
  });

  it('utcOffset', async () => {
    await cronJob('5 30 17 * * *', { utcOffset: 330 });
    await pass(10_000, 1000);
    expect(seconds()).toEqual([5]);
  });

  it('waitForCompletion', async () => {
    const gate = deferred();
    body.mockReturnValue(gate.promise);
    const job = await cronJob(EVERY_SECOND, { waitForCompletion: true });
    await pass(1000);
    expect(job.isCallbackRunning).toBe(true);
    gate.resolve();
    await settle();
    expect(job.isCallbackRunning).toBe(false);
  });

  it('a date', async () => {
    await Promise.all([1, 2, 3].map(() => cronJob(new Date(START + 2000))));
    await pass(4000, 1000);
    expect(seconds()).toEqual([2]);
  });

  it('ScheduleModule with cronJobs off', async () => {
    await replica(Cron(EVERY_SECOND), { cronJobs: false });
    await pass(2000, 1000);
    expect(body).not.toHaveBeenCalled();
  });
});

describe('@Interval', () => {
  it('runs once per period on replicas that were started at different times', async () => {
    for (let count = 0; count < 3; count++) {
      await replica(Interval(1000));
      await pass(300);
    }
    await pass(5000, 100);
    expect(seconds()).toEqual([1, 2, 3, 4, 5]);
    expect(body).toHaveBeenCalledTimes(5);
  });

  it('loses no period when its timer fires a moment early on the edge of one', async () => {
    await replica(Interval(1000));
    await pass(1000);
    jest.setSystemTime(Date.now() - 1);
    await pass(1000);
    jest.setSystemTime(Date.now() + 1);
    await pass(1000);
    expect(seconds()).toEqual([1, 2, 3]);
  });
});
