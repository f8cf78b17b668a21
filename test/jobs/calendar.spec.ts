import { Cron, ScheduleModule } from '@nestjs/schedule';
import { SingletonCron } from 'nestjs-distributed-lock';
import { JOB_SCHEDULER } from '../../src/scheduling/constants.js';
import { fakeClock, pass, settle, useApps, wireTo } from './apps.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const fleet = useApps();

function own(expression: string, options = {}) {
  class Tasks {
    @SingletonCron(expression, options)
    run() {}
  }
  return fleet.boot([Tasks]);
}

function adopted(expression: string, { catchUp = false, ...options } = {}) {
  class Tasks {
    @Cron(expression, options)
    @SingletonCron({ catchUp })
    run() {}
  }
  return fleet.boot([Tasks], { imports: [ScheduleModule.forRoot()] });
}

function withClockOff(store, by: number) {
  return {
    clock: store.clock,
    connect(context) {
      const connection = store.connect(context);
      const execute = connection.execute.bind(connection);
      connection.execute = (operations, answer) =>
        execute(operations, (index, reply) =>
          answer(index, reply.now ? { ...reply, now: reply.now + by } : reply),
        );
      return connection;
    },
  };
}

describe.each([
  ['@SingletonCron(expression)', own],
  ['@Cron with @SingletonCron()', adopted],
])('%s', (_, boot) => {
  const newYork = { timeZone: 'America/New_York' };

  it('runs a daily job once on the day that skips its time', async () => {
    fakeClock('2026-03-07T00:00Z');
    await Promise.all([1, 2, 3].map(() => boot('30 2 * * *', newYork)));
    await pass(3 * DAY, HOUR);
    expect(fleet.ticks()).toEqual(['2026-03-07T07:30:00Z', '2026-03-08T07:00:00Z', '2026-03-09T06:30:00Z']);
  });

  it('runs a daily job once on the day that repeats its time', async () => {
    fakeClock('2026-10-31T00:00Z');
    await Promise.all([1, 2, 3].map(() => boot('30 1 * * *', newYork)));
    await pass(3 * DAY, HOUR);
    expect(fleet.ticks()).toEqual(['2026-10-31T05:30:00Z', '2026-11-01T05:30:00Z', '2026-11-02T06:30:00Z']);
  });

  it.each([false, true])(
    'does not run again after a restart in the repeated hour (catchUp %s)',
    async (catchUp) => {
      fakeClock('2026-11-01T05:00Z');
      const first = await boot('30 1 * * *', { ...newYork, catchUp });
      await pass(70 * MINUTE, 10 * MINUTE);
      await first.close();
      await boot('30 1 * * *', { ...newYork, catchUp });
      await pass(25 * HOUR, HOUR);
      expect(fleet.ticks()).toEqual(['2026-11-01T05:30:00Z', '2026-11-02T06:30:00Z']);
    },
  );

  it.each(['2026-03-08T06:00Z', '2026-11-01T05:00Z'])(
    'keeps a sub-hourly job going from %s',
    async (start) => {
      fakeClock(start);
      await Promise.all([1, 2].map(() => boot('*/10 * * * *', newYork)));
      await pass(3 * HOUR, 10 * MINUTE);
      expect(fleet.ticks().map(Date.parse)).toEqual(
        Array.from({ length: 18 }, (_, i) => Date.parse(start) + (i + 1) * 10 * MINUTE),
      );
    },
  );

  it('runs a daily job once a day on replicas in different zones, also when the earliest leaves', async () => {
    fakeClock('2026-06-01T12:00Z');
    const [tokyo] = await Promise.all(
      ['Asia/Tokyo', 'UTC', 'America/New_York'].map((timeZone) => boot('0 2 * * *', { timeZone })),
    );
    await pass(30 * HOUR, HOUR);
    await tokyo.close();
    await pass(42 * HOUR, HOUR);
    // 02:00 on 2 and 3 June in Tokyo, and on 4 June in UTC.
    expect(fleet.ticks()).toEqual(['2026-06-01T17:00:00Z', '2026-06-02T17:00:00Z', '2026-06-04T02:00:00Z']);
  });

  it.each([
    [true, ['2026-06-04T02:00:00Z', '2026-06-05T02:00:00Z']],
    [false, ['2026-06-05T02:00:00Z']],
  ])('after every replica was down, with catchUp %s', async (catchUp, expected) => {
    const options = { timeZone: 'UTC', catchUp };
    fakeClock('2026-06-01T12:00Z');
    const first = await boot('0 2 * * *', options);
    await pass(HOUR);
    await first.close();
    // A first deploy has missed nothing.
    expect(fleet.events).toEqual([]);

    await pass(3 * DAY);
    await Promise.all([1, 2, 3].map(() => boot('0 2 * * *', options)));
    await pass(DAY, HOUR);
    expect(fleet.ticks()).toEqual(expected);
  });
});

it('remembers a yearly job until after its next tick', async () => {
  const options = { timeZone: 'UTC', catchUp: true };
  fakeClock('2025-03-01T00:00Z');
  const first = await own('0 0 1 1 *', options);
  await pass(600 * DAY, 10 * DAY);
  expect(await fleet.jobs(first)).toMatchObject([{ nextDue: Date.parse('2027-01-01T00:00Z') }]);
  await first.close();
  await pass(90 * DAY);
  await own('0 0 1 1 *', options);
  await pass(DAY);
  expect(fleet.ticks()).toEqual(['2026-01-01T00:00:00Z', '2027-01-01T00:00:00Z']);
});

it('runs every tick when a test turns the clock by many at once', async () => {
  fakeClock('2026-06-01T12:00Z');
  await own('* * * * *');
  await jest.advanceTimersByTimeAsync(HOUR);
  await settle();
  expect(new Set(fleet.ticks()).size).toBe(60);
});

it('keeps running when a daily schedule far east is changed to every minute', async () => {
  fakeClock('2026-06-01T16:59Z');
  const before = await own('0 2 * * *', { utcOffset: 9 * 60 });
  await pass(MINUTE);
  await before.close();
  await own('* * * * *');
  await pass(MINUTE);
  expect(fleet.ticks()).toEqual(['2026-06-01T17:00:00Z', '2026-06-01T17:01:00Z']);
});

it('keeps running when an hourly schedule in a half-hour zone is changed to every minute', async () => {
  const delhi = { timeZone: 'Asia/Kolkata' };
  fakeClock('2026-06-01T16:29Z');
  const before = await own('0 * * * *', delhi);
  await pass(MINUTE);
  await before.close();
  await Promise.all([1, 2, 3].map(() => own('* * * * *', delhi)));
  await pass(35 * MINUTE, MINUTE);
  expect(fleet.ticks().map(Date.parse)).toEqual(
    Array.from({ length: 36 }, (_, i) => Date.parse('2026-06-01T16:30Z') + i * MINUTE),
  );
});

it.each([
  ['ahead', '11:02', 5 * MINUTE, ['2026-06-01T11:00:00Z']],
  ['behind', '10:52', -5 * MINUTE, ['2026-06-01T11:00:00Z']],
  ['behind, and the tick came before its boot', '10:57', -5 * MINUTE, []],
])("goes by a store that was down at boot, when the replica's clock is %s", async (_, local, skew, ran) => {
  const wire = wireTo(withClockOff(fleet.store, -skew));
  fleet.store = wire as never;
  wire.fault = () => 'fail';
  fakeClock(`2026-06-01T${local}Z`);
  await own('0 * * * *', { timeZone: 'UTC' });
  await pass(5000, 1000);
  wire.fault = () => undefined;
  await pass(4 * MINUTE, MINUTE);
  expect(fleet.ticks()).toEqual(ran);
});

it("reports ticks that it cannot run because the store's clock was set back", async () => {
  fakeClock('2026-06-01T12:00Z');
  const before = await own('* * * * *');
  await pass(MINUTE);
  await before.close();
  jest.setSystemTime(new Date('2026-06-01T11:00Z'));
  await own('* * * * *');
  await pass(MINUTE);
  expect(fleet.events[1]).toMatchObject({ reason: 'unavailable' });
  expect(fleet.events[1].error.message).toContain('2026-06-01T12:01:00');
});

it('tells when each job is due, for monitoring', async () => {
  fakeClock('2026-06-01T12:00Z');
  const [on, off] = [await own('*/5 * * * *'), await own('*/5 * * * *', { disabled: ' True ' })];
  await pass(6 * MINUTE, MINUTE);
  const nextDue = Date.parse('2026-06-01T12:10Z');
  expect(on.get(JOB_SCHEDULER).status()).toEqual([{ name: 'Tasks.run', nextDue, period: 5 * MINUTE }]);
  expect(off.get(JOB_SCHEDULER).status()).toEqual([{ name: 'Tasks.run' }]);
});
