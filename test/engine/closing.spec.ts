import { MemoryLockStore } from 'nestjs-distributed-lock/core';
import { until } from '../support/wait.js';
import { answeringLate, useFleets, watch } from './support.js';

const newFleet = useFleets();

describe('once shutdownTimeout has passed', () => {
  /** An app whose closing lingers, because the store is slow to take back the place of a waiter. */
  async function lingeringApp() {
    const fleet = newFleet(
      answeringLate(new MemoryLockStore(), ({ type }) => (type === 'release' ? 300 : 0)),
    );
    const [app, other] = await fleet.trio();
    await other.acquire('taken');
    watch(app.acquire('taken'));
    await fleet.waiting('taken', 1);
    return app;
  }

  it('grants nothing more, since nobody would renew it or report its loss', async () => {
    const app = await lingeringApp();
    const lock = await app.acquire('k');
    let cleanUp;
    lock.signal.addEventListener('abort', () => (cleanUp = watch(lock.run(() => app.acquire('clean-up')))));

    await app.close();
    expect(await until(() => cleanUp.outcome)).toBe('LOCK_UNAVAILABLE');
  });

  it('ends the wait of nested calls, whether it began before closing or after', async () => {
    const app = await newFleet().replica({ wait: 200 });
    const outer = await app.acquire('k');
    await outer.run(() => app.acquire('k'));

    const before = watch(outer.run(() => app.acquire('k')));
    await app.close();
    const after = watch(outer.run(() => app.acquire('k')));

    await until(() => before.outcome && after.outcome, 3000);
    expect([before.outcome, after.outcome]).not.toContain('resolved');
  });
});

it('adds nothing to the promises of the process once it has closed', async () => {
  // Before Node 24, each AsyncLocalStorage in use puts a property on every new promise.
  const marks = () => Object.getOwnPropertySymbols(Promise.resolve()).length;
  const useAndClose = async () => {
    const app = await newFleet().replica();
    await app.withLock('k', () => undefined);
    await app.close();
  };
  await useAndClose();
  const before = marks();
  for (let count = 0; count < 5; count++) await useAndClose();
  expect(marks()).toBeLessThanOrEqual(before);
});
