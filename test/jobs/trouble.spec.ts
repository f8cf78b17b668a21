import { Interval, ScheduleModule } from '@nestjs/schedule';
import { LockService, SingletonCron } from 'nestjs-distributed-lock';
import { LockMetricsModule } from 'nestjs-distributed-lock/prometheus';
import { Registry } from 'prom-client';
import { LOCK_ENGINE } from '../../src/constants.js';
import { pass, passUntil, settle, standStill, wireTo } from './apps.js';
import { START, useEverySecond } from './every-second.js';

const { fleet, summary, replica } = useEverySecond();
const MINUTE = 60_000;
const HOURLY = { expression: '1 0 * * * *' };

const isClaim = ({ key, version }) => key.includes('-tick:') && version > 1;
const FAULTS = [
  ['nothing works', () => 'fail'],
  ['nothing is answered', () => 'drop'],
  ['claims fail', (operation) => (isClaim(operation) ? 'fail' : undefined)],
  ['claims are stored but not confirmed', (operation) => (isClaim(operation) ? 'lose-reply' : undefined)],
  ['locks fail', ({ type }) => (type === 'acquire' ? 'fail' : undefined)],
  ['locks are granted but not confirmed', ({ type }) => (type === 'acquire' ? 'lose-reply' : undefined)],
] as [string, never][];
const heal = (...replicas) => replicas.forEach(({ wire }) => (wire.fault = () => undefined));

/** Jumps over most of each minute, which would only repeat the same attempts. */
async function passMinutes(count: number) {
  for (let minute = 0; minute < count; minute++) {
    await pass(5000, 1000);
    standStill(MINUTE - 5000);
  }
}

describe.each(FAULTS)('when %s', (_, fault) => {
  async function failing(options = {}) {
    const body = jest.fn();
    const replicas = [await replica(body, options), await replica(body, options)];
    await settle();
    for (const { wire } of replicas) wire.fault = fault;
    return { body, replicas };
  }

  it('for four minutes, the tick runs once, late, after a warning', async () => {
    const { body, replicas } = await failing(HOURLY);
    await passMinutes(4);
    expect(summary()).toEqual([]);
    expect(fleet.warnings).toContainEqual(
      expect.stringMatching(/Tasks\.run waits with the tick of .*12:00:01/),
    );
    heal(...replicas);
    await pass(6000, 250);
    expect(summary()).toEqual(['1 job-ran']);
    expect(body).toHaveBeenCalledTimes(1);
  });

  it.each([
    [false, '1 unavailable'],
    [true, '1 job-ran'],
  ])('for six minutes, with catchUp %s the result is "%s", once', async (catchUp, result) => {
    const { body, replicas } = await failing({ ...HOURLY, catchUp });
    await passMinutes(6);
    heal(...replicas);
    await pass(6000, 250);
    expect(summary()).toEqual([result]);
    expect(body).toHaveBeenCalledTimes(Number(catchUp));
    expect(fleet.errors.filter((line) => line.includes('Tasks.run'))).toHaveLength(Number(!catchUp));
  });

  it('until the next tick is due, only that one runs', async () => {
    const { body, replicas } = await failing({ expression: '1/10 * * * * *' });
    await pass(12_000, 250);
    heal(...replicas);
    await pass(6000, 250);
    expect(summary()).toEqual(['1 unavailable', '11 job-ran']);
    expect(body).toHaveBeenCalledTimes(1);
  });

  it('for a few seconds, an @Interval runs late too', async () => {
    class Tasks {
      @Interval(20_000) @SingletonCron() run() {}
    }
    const wire = wireTo(fleet.store);
    await fleet.boot([Tasks], { store: wire, imports: [ScheduleModule.forRoot()] });
    wire.fault = fault;
    await pass(25_000, 250);
    heal({ wire });
    await pass(6000, 250);
    expect(summary()).toEqual(['20 job-ran']);
  });
});

it.each(['fail', 'lose-reply', 'drop'] as const)('a claim that meets %s once runs once', async (fault) => {
  const { wire } = await replica(() => undefined, HOURLY);
  wire.fault = (operation) => (isClaim(operation as never) ? (heal({ wire }), fault) : undefined);
  await pass(5000, 250);
  expect(summary()).toEqual(['1 job-ran']);
});

it('a replica that is cut off does not report the ticks that another has run, and counts its delays', async () => {
  const registry = new Registry();
  const cutOff = await replica(() => undefined, {}, { imports: [LockMetricsModule.forRoot({ registry })] });
  await replica(() => undefined);
  cutOff.wire.fault = () => 'fail';
  await pass(3500, 250);
  heal(cutOff);
  await pass(1000, 250);
  expect(summary()).toEqual(['1 job-ran', '2 job-ran', '3 job-ran', '4 job-ran']);
  expect(await registry.metrics()).toContain('lock_job_delays_total{name="Tasks.run"} 3');
});

it('a long outage reports its first ten ticks', async () => {
  const { wire } = await replica(() => undefined);
  wire.fault = () => 'fail';
  await pass(30_100, 100);
  heal({ wire });
  await pass(500, 100);
  expect(fleet.events.map(({ tick, reason }) => [(tick - START) / 1000, reason])).toEqual([
    ...Array.from({ length: 10 }, (_, index) => [index + 1, 'unavailable']),
    [30, undefined],
  ]);
});

describe('an app that closes', () => {
  it('settles a claim whose outcome it does not know, and runs the tick', async () => {
    const { app, wire } = await replica(() => undefined, HOURLY);
    wire.fault = (operation) => (isClaim(operation as never) ? 'lose-reply' : undefined);
    await pass(1000);
    const closed = app.close();
    await pass(1000, 250);
    heal({ wire });
    await pass(1000, 250);
    await closed;
    expect(summary()).toEqual(['1 job-ran']);
  });

  it('does not wait for a tick that it could not claim, which another replica then runs', async () => {
    const replicas = [await replica(() => undefined, HOURLY), await replica(() => undefined, HOURLY)];
    for (const { wire } of replicas) wire.fault = () => 'fail';
    await pass(2000, 250);
    await replicas[0].app.close();
    heal(...replicas);
    await pass(1000, 250);
    expect(summary()).toEqual(['1 job-ran']);
  });
});

it('the tick after a run whose release is late still runs', async () => {
  const first = await replica(() => undefined);
  first.wire.fault = (operation) => (operation.type === 'release' ? 'fail' : undefined);
  await pass(1000);
  await first.wire.crash();
  const { app, wire } = await replica(() => undefined);
  wire.fault = (operation) => {
    // The lock comes free only after the tick has asked for it.
    if (operation.type !== 'acquire') return undefined;
    heal({ wire });
    void app.get(LockService).forceRelease('cron:Tasks.run');
  };
  await passUntil(() => fleet.events.length >= 2);
  expect(summary()).toEqual(['1 job-ran', '2 job-ran']);
});

describe('after the process stood still', () => {
  it('only the latest tick runs, and the others are reported', async () => {
    await replica(() => undefined);
    await settle();
    standStill(2000);
    await pass(1000);
    expect(summary()).toEqual(['1 stalled', '2 stalled', '3 job-ran']);
    expect(fleet.errors).toEqual(Array(2).fill(expect.stringContaining('stood still')));
  });

  it('reports the ticks that nobody took, though another replica took one before them', async () => {
    await replica(() => undefined);
    await settle();
    const claim = JSON.stringify({ format: 1, at: START + 1000 });
    const { app } = await replica(() => undefined, { disabled: true });
    await app.get(LOCK_ENGINE).registry.advanceRecord('real-tick:Tasks.run', START + 1000, claim, 60_000);
    standStill(2000);
    await pass(1000);
    expect(summary()).toEqual(['2 stalled', '3 job-ran']);
  });

  it('ticks that the job itself blocked count as overlap', async () => {
    await replica(jest.fn().mockImplementationOnce(() => standStill(2000)));
    await pass(2000, 1000);
    expect(summary()).toEqual(['1 job-ran', '2 overlap', '3 overlap', '4 job-ran']);
  });
});
