import { JobService, LockService } from 'nestjs-distributed-lock';
import { LockMetricsModule } from 'nestjs-distributed-lock/prometheus';
import { Registry } from 'prom-client';
import { deferred } from '../support/wait.js';
import { pass, passUntil, wireTo } from './apps.js';
import { START, useEverySecond } from './every-second.js';

const { fleet } = useEverySecond();
const LEASE = 2000;
const hang = () => new Promise(() => undefined);

/** `<second of the tick>/<attempt>` of each run that has started. */
let runs: string[];
beforeEach(() => (runs = []));

/** Its job ticks at one second past each minute. */
async function replica(
  body: () => unknown,
  { expression = '1 * * * * *', ...jobOptions } = {},
  options = {},
) {
  const wire = wireTo(fleet.store);
  const app = await fleet.boot([], { store: wire, lease: LEASE, ...options });
  const jobs = app.get(JobService);
  const run = () => {
    const { tick, attempt } = jobs.current();
    runs.push(`${(tick - START) / 1000}/${attempt}`);
    return body();
  };
  await jobs.add('export', expression, run, { retryInterrupted: 1, ...jobOptions });
  return { app, wire, jobs };
}

it('one of the other replicas runs the tick again, once the lease of the dead one has run out', async () => {
  const registry = new Registry();
  const victim = await replica(hang);
  const options = { imports: [LockMetricsModule.forRoot({ registry })] };
  const [{ jobs }] = [await replica(() => 0, {}, options), await replica(() => 0, {}, options)];
  await pass(10_000, 250);
  expect(runs).toEqual(['1/1']);
  await victim.wire.crash();
  await pass(LEASE + 500, 250);
  expect(runs).toEqual(['1/1', '1/2']);
  expect(await jobs.list()).toMatchObject([{ tick: START + 1000, outcome: 'succeeded' }]);
  expect(fleet.events).toMatchObject([
    { type: 'job-interrupted', tick: START + 1000, attempt: 1 },
    { type: 'job-ran', tick: START + 1000, attempt: 2 },
  ]);
  expect(await registry.metrics()).toContain('lock_job_runs_total{name="export",outcome="interrupted"} 1');
  await pass(20_000, 1000);
  expect(runs).toHaveLength(2);
});

it.each([0, 1, 2])('a run that kills each replica in turn is repeated %d times', async (retryInterrupted) => {
  for (let count = 0; count < 4; count++) {
    const { wire } = await replica(() => wire.crash().then(hang), { retryInterrupted } as never);
    await pass(2 * LEASE, 250);
  }
  expect(runs).toEqual(['1/1', '1/2', '1/3'].slice(0, retryInterrupted + 1));
});

it('a later tick does not take the place of the interrupted run', async () => {
  const everySecond = { expression: '* * * * * *' };
  const victim = await replica(() => victim.wire.crash().then(hang), everySecond);
  await replica(() => 0, { ...everySecond, lease: 60_000 } as never);
  await passUntil(() => runs.length === 3);
  expect(runs).toEqual(['1/1', '1/2', expect.stringMatching(/^[34]\/1$/)]);
});

it('a run that the shutdown cuts short is run again', async () => {
  const { app } = await replica(hang, {}, { shutdownTimeout: 500 });
  await replica(() => 0);
  await pass(1000);
  void app.close();
  await pass(3 * LEASE, 250);
  expect(runs).toEqual(['1/1', '1/2']);
});

it('a run by hand does not take the place of the interrupted run', async () => {
  const victim = await replica(hang);
  const { jobs } = await replica(() => 0);
  await pass(1000);
  await victim.wire.crash();
  // The call waits for the dead replica's lock, and so gets it before any retry does.
  const byHand = jobs.run('export');
  await pass(2 * LEASE, 250);
  await byHand;
  expect(runs).toEqual(['1/1', '1/2', expect.stringMatching(/^3[.\d]*\/1$/)]);
});

it('a tick runs late if the store goes away between its lock and its start', async () => {
  const { wire, jobs } = await replica(() => 0);
  wire.fault = (operation) => {
    const { key, version } = operation as { key?: string; version?: number };
    if (!key?.startsWith('run:') || !version) return undefined;
    wire.fault = () => 'fail';
    return 'fail';
  };
  await pass(3 * LEASE, 250);
  expect(runs).toEqual([]);
  wire.fault = () => undefined;
  await pass(3 * LEASE, 250);
  expect(runs).toEqual(['1/2']);
  expect(await jobs.list()).toMatchObject([{ outcome: 'succeeded' }]);
});

it('a tick that has waited for a retry does not start once the job is paused', async () => {
  const everySecond = { expression: '* * * * * *' };
  const victim = await replica(() => victim.wire.crash().then(hang), everySecond);
  const { jobs } = await replica(() => jobs.pause('export'), { ...everySecond, lease: 60_000 } as never);
  await pass(3 * LEASE, 50);
  expect(runs).toEqual(['1/1', '1/2']);
});

describe('nothing is run again', () => {
  const expectOneRun = async () => {
    await pass(5 * LEASE, 250);
    expect(runs).toEqual(['1/1']);
  };

  it.each([
    ['a run that returns', () => 0, {}],
    ['a run that throws', () => Promise.reject(new Error('declined')), {}],
    ['a run that hangs past maxHold', hang, { maxHold: 1000 }],
  ])('after %s', async (_, body, options) => {
    await replica(body, options);
    await replica(body, options);
    await expectOneRun();
  });

  it('after a run whose lock was forced', async () => {
    await replica(hang);
    const { app } = await replica(hang);
    await pass(1000);
    await app.get(LockService).forceRelease('cron:export');
    await expectOneRun();
  });

  it('after a run whose end is slow to be recorded', async () => {
    const gate = deferred();
    const { wire } = await replica(() => gate.promise);
    await replica(() => 0);
    await pass(1000);
    wire.fault = ({ type }) => (type === 'advance' ? 'fail' : undefined);
    gate.resolve();
    await pass(2 * LEASE, 250);
    wire.fault = () => undefined;
    await expectOneRun();
  });

  it('after a run of a replica that does not have the option, and may not have recorded its end', async () => {
    const { wire } = await replica(() => wire.crash(), { retryInterrupted: 0 } as never);
    await replica(() => 0);
    await expectOneRun();
  });

  it('while the job is paused', async () => {
    const victim = await replica(hang);
    const { jobs } = await replica(() => 0);
    await pass(1000);
    await jobs.pause('export');
    await victim.wire.crash();
    await expectOneRun();
  });
});
