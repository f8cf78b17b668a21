import { Inject, Injectable, Module, Scope } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Cron, Interval, ScheduleModule, Timeout } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import { DistributedLockModule, SingletonCron, WhileLeader } from 'nestjs-distributed-lock';
import { DistributedLockTestingModule } from 'nestjs-distributed-lock/testing';
import { deferred } from '../support/wait.js';
import { fakeClock, pass, useApps } from './apps.js';

const fleet = useApps();
const EVERY_SECOND = '* * * * * *';
beforeEach(() => fakeClock('2026-06-01T12:00Z'));

function tasks(decorators, body = () => undefined) {
  class Tasks {
    run() {
      body();
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Tasks.prototype, 'run');
  Object.defineProperty(
    Tasks.prototype,
    'run',
    Reflect.decorate(decorators, Tasks.prototype, 'run', descriptor),
  );
  return Tasks;
}

function moduleOf(metadata) {
  @Module(metadata)
  class Feature {}
  return Feature;
}

it.each([
  ['too few fields', () => [SingletonCron('0 2 *')], /'0 2 \*' is not a cron expression.*five fields/],
  ['a value out of range', () => [SingletonCron('0 25 * * *')], /Invalid value for hour: 25/],
  ['a date that never comes', () => [SingletonCron('0 0 30 2 *')], /no date matches/],
  ['an empty expression', () => [SingletonCron('')], /'' is not a cron expression/],
  ['a number', () => [SingletonCron(5000 as never)], /expression is 5000/],
  ['an unset variable', () => [SingletonCron(undefined, { timeZone: 'UTC' })], /no schedule.*variable/],
  ['a bad zone', () => [SingletonCron(EVERY_SECOND, { timeZone: 'Europe/Pariss' })], /timeZone is 'Europe/],
  ['two zones', () => [SingletonCron(EVERY_SECOND, { timeZone: 'UTC', utcOffset: 60 })], /not both/],
  [
    'a misspelt option',
    () => [SingletonCron(EVERY_SECOND, { timezone: 'UTC' } as never)],
    /no option 'timezone'/,
  ],
  ['a bad lease', () => [SingletonCron(EVERY_SECOND, { lease: 'soon' })], /lease is 'soon'/],
  ['a blank name', () => [SingletonCron(EVERY_SECOND, { name: ' ' })], /name must be/],
  [
    'a negative retry count',
    () => [SingletonCron(EVERY_SECOND, { retryInterrupted: -1 })],
    /retryInterrupted is -1/,
  ],
  ['an AWS line', () => [SingletonCron('0/5 * * * ? *')], /seconds come first/],
  ['a step too long in @Cron', () => [Cron('*/90 * * * *'), SingletonCron()], /steps cannot be greater/],
  ['no schedule', () => [SingletonCron()], /no schedule/],
  ['only @Timeout', () => [Timeout(5), SingletonCron()], /no schedule/],
  ['two schedules', () => [Cron(EVERY_SECOND), SingletonCron(EVERY_SECOND)], /two schedules/],
  ['a bad @Cron', () => [Cron('0 2 *'), SingletonCron()], /five fields/],
  [
    'a zone beside @Cron',
    () => [Cron(EVERY_SECOND), SingletonCron({ timeZone: 'UTC' } as never)],
    /'timeZone'/,
  ],
  ['catchUp with @Interval', () => [Interval(100), SingletonCron({ catchUp: true })], /catchUp needs/],
  ['two of ours', () => [SingletonCron(EVERY_SECOND), SingletonCron('0 2 * * *')], /more than one/],
])('%s stops the boot and names the method', async (_, decorators, message) => {
  const boot = fleet.boot([tasks(decorators())], { imports: [ScheduleModule.forRoot()] });
  await expect(boot).rejects.toThrow(message);
  await expect(boot).rejects.toThrow(/^Tasks\.run/);
  expect(jest.getTimerCount()).toBe(0);
});

it('an offset in hours in @Cron stops the boot', async () => {
  const Tasks = tasks([Cron(EVERY_SECOND, { utcOffset: 8 }), SingletonCron()]);
  const boot = fleet.boot([Tasks], { imports: [ScheduleModule.forRoot()] });
  await expect(boot).rejects.toThrow(/^Tasks\.run.*utcOffset is 8.*minutes/);
});

it.each([
  ['an impossible expression', () => [SingletonCron('0 0 30 2 *', { disabled: true })]],
  ['an unset expression', () => [SingletonCron(undefined, { disabled: true })]],
  ['an empty expression', () => [SingletonCron('', { disabled: 'true' as never })]],
  ['an impossible @Cron', () => [Cron('0 0 30 2 *', { disabled: true }), SingletonCron()]],
])('a disabled job with %s boots, and runs only when it is called', async (_, decorators) => {
  const body = jest.fn();
  const Tasks = tasks(decorators(), body);
  const app = await fleet.boot([Tasks], { imports: [ScheduleModule.forRoot()] });
  await pass(2000, 1000);
  await app.get(Tasks).run();
  expect(body).toHaveBeenCalledTimes(1);
  expect([...fleet.events, ...fleet.errors, ...fleet.warnings]).toEqual([]);
});

describe.each([
  ['a job', () => SingletonCron(EVERY_SECOND)],
  ['a leader', () => WhileLeader('relay')],
])('%s that has no instance of its own stops the boot', (_, decorator) => {
  it.each([Scope.REQUEST, Scope.TRANSIENT])('in scope %d', async (scope) => {
    const Tasks = tasks([decorator()]);
    Injectable({ scope })(Tasks);
    await expect(fleet.boot([Tasks])).rejects.toThrow('Tasks.run would never run');
  });

  it('through a request-scoped dependency', async () => {
    class Tasks extends tasks([decorator()]) {
      constructor(@Inject('user') readonly user) {
        super();
      }
    }
    const user = { provide: 'user', scope: Scope.REQUEST, useFactory: () => ({}) };
    await expect(fleet.boot([Tasks, user])).rejects.toThrow('Tasks.run would never run');
  });
});

describe('two different jobs with one name stop the boot', () => {
  it('when the name is given', async () => {
    class Reports {
      @SingletonCron(EVERY_SECOND, { name: 'nightly' }) daily() {}
      @SingletonCron('0 2 * * *', { name: 'nightly' }) weekly() {}
    }
    await expect(fleet.boot([Reports])).rejects.toThrow(/Reports\.weekly.*Reports\.daily.*"nightly"/);
  });

  it('when two classes have the same name', async () => {
    const providers = [1, 2].map(() => tasks([SingletonCron(EVERY_SECOND)]));
    await expect(fleet.boot(providers)).rejects.toThrow(/Tasks\.run.*its own name/);
  });

  it('when one class is provided under two tokens', async () => {
    const useClass = tasks([SingletonCron(EVERY_SECOND)]);
    const providers = ['eu', 'us'].map((provide) => ({ provide, useClass }));
    await expect(fleet.boot(providers)).rejects.toThrow(/Tasks\.run.*its own name/);
  });
});

describe.each([
  ['an expression', () => [SingletonCron(EVERY_SECOND)]],
  ['@Cron', () => [Cron(EVERY_SECOND), SingletonCron()]],
  ['@Interval', () => [Interval(1000), SingletonCron()]],
])('a job with %s runs once per tick', (_, decorators) => {
  it.each([
    ['its provider is in two modules', (Tasks) => [[Tasks], [moduleOf({ providers: [Tasks] })]]],
    ['its provider has an alias', (Tasks) => [[Tasks, { provide: 'alias', useExisting: Tasks }], []]],
    ['it comes from a factory', (Tasks) => [[{ provide: 'tasks', useFactory: () => new Tasks() }], []]],
    ['it is a value', (Tasks) => [[{ provide: 'tasks', useValue: new Tasks() }], []]],
    ['it is on a controller', (Tasks) => [[], [moduleOf({ controllers: [Tasks] })]]],
    ['it is inherited', (Tasks) => [[class Heir extends Tasks {}], []]],
    [
      'our module is imported twice',
      (Tasks) => [[Tasks], [DistributedLockModule.forRoot({ store: fleet.store, isGlobal: false })]],
    ],
    ['ScheduleModule is imported twice', (Tasks) => [[Tasks], [ScheduleModule.forRoot()]]],
  ])('when %s', async (_, arrange) => {
    const body = jest.fn();
    const Tasks = tasks(decorators(), body);
    for (let replica = 0; replica < 2; replica++) {
      const [providers, imports] = arrange(Tasks);
      await fleet.boot(providers, { imports: [...imports, ScheduleModule.forRoot()] });
    }
    await pass(3000, 1000);
    expect(body).toHaveBeenCalledTimes(3);
    expect([...fleet.errors, ...fleet.warnings]).toEqual([]);
  });

  it('in each of two classes that inherit it', async () => {
    const Base = tasks(decorators());
    await fleet.boot([class Europe extends Base {}, class Asia extends Base {}], {
      imports: [ScheduleModule.forRoot()],
    });
    await pass(1000);
    expect(fleet.events.map(({ job }) => job).sort()).toEqual(['Asia.run', 'Europe.run']);
  });
});

it('an instance that another app already runs stops the boot', async () => {
  const providers = [{ provide: 'tasks', useValue: new (tasks([SingletonCron(EVERY_SECOND)]))() }];
  await fleet.boot(providers);
  await expect(fleet.boot(providers)).rejects.toThrow('Tasks.run is on an instance that another app has');
});

it('a job in a lazily loaded module is logged as an error', async () => {
  const app = await fleet.boot([]);
  await app.get(LazyModuleLoader).load(() => moduleOf({ providers: [tasks([SingletonCron(EVERY_SECOND)])] }));
  expect(fleet.errors).toEqual([expect.stringMatching(/Tasks\.run will not be scheduled.*lazily/)]);
});

it('warns of a @Cron that no ScheduleModule will start', async () => {
  await fleet.boot([tasks([Cron(EVERY_SECOND), SingletonCron()])]);
  expect(fleet.warnings).toEqual([expect.stringMatching(/Tasks\.run will not run.*ScheduleModule\.forRoot/)]);
});

it('a job can be called in a test module with automatic mocks, which is never started', async () => {
  const body = jest.fn();
  const Tasks = tasks([Cron(EVERY_SECOND), SingletonCron()], body);
  const app = await Test.createTestingModule({ imports: [DistributedLockTestingModule], providers: [Tasks] })
    .useMocker(() => ({}))
    .compile();
  await app.get(Tasks).run();
  await pass(2000, 1000);
  await app.close();
  expect(body).toHaveBeenCalledTimes(1);
});

it('no tick runs before every provider has finished booting', async () => {
  const body = jest.fn();
  const booted = deferred();
  class Tasks {
    @SingletonCron('* * * * * *')
    run() {
      body();
    }

    onApplicationBootstrap() {
      return booted.promise;
    }
  }
  const booting = fleet.boot([Tasks]);
  await pass(2000, 1000);
  booted.resolve();
  await booting;
  expect(body).not.toHaveBeenCalled();
  await pass(1000);
  expect(body).toHaveBeenCalledTimes(1);
});
