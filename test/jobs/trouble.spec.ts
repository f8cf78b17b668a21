import { LockService } from 'nestjs-distributed-lock';
import { LOCK_ENGINE } from '../../src/constants.js';
import { until } from '../support/wait.js';
import { pass, settle } from './apps.js';
import { START, useEverySecond } from './every-second.js';

const { fleet, summary, replica } = useEverySecond();

describe('trouble on the way to the store', () => {
  const isClaim = (operation) => operation.type === 'advance' && operation.version > 0;

  it.each(['fail', 'lose-reply', 'drop'] as const)('a claim that meets %s runs once', async (fault) => {
    const { wire } = await replica(() => undefined);
    wire.fault = (operation) => (isClaim(operation) ? ((wire.fault = () => undefined), fault) : undefined);
    await pass(1000);
    await until(() => fleet.events.length > 0);
    expect(summary()).toEqual(['1 job-ran']);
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
      wire.fault = () => undefined;
      void app.get(LockService).forceRelease('cron:Tasks.run');
    };
    await pass(1000);
    await until(() => fleet.events.length >= 2);
    expect(summary()).toEqual(['1 job-ran', '2 job-ran']);
  });

  it.each([
    ['nothing works', () => true],
    ['claims fail', isClaim],
    ['locks fail', (operation) => operation.type === 'acquire'],
  ])('when %s the tick does not run, that is logged, and later ticks run', async (_, fails) => {
    const body = jest.fn();
    const { wire } = await replica(body);
    await settle();
    wire.fault = (operation) => (fails(operation) ? 'fail' : undefined);
    await pass(1000);
    await until(() => fleet.events.length > 0);
    expect(body).not.toHaveBeenCalled();
    expect(fleet.errors).toContainEqual(expect.stringContaining('Tasks.run'));
    wire.fault = () => undefined;
    await pass(1000);
    await until(() => fleet.events.length > 1);
    expect(summary()).toEqual(['1 unavailable', '2 job-ran']);
  });
});

describe('after the process stood still', () => {
  const standStill = (time: number) => jest.setSystemTime(Date.now() + time);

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
