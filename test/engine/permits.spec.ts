import { MemoryLockStore } from 'nestjs-distributed-lock/core';
import { times } from '../../lib/testing/fleet.js';
import { until } from '../support/wait.js';
import { answeringLate, useFleets } from './support.js';

const newFleet = useFleets();

it('shares out scarce permits among the processes that wait for them', async () => {
  const fleet = newFleet();
  const [owner, ...apps] = await fleet.trio();
  const options = { permits: 4, wait: Infinity };
  const firstHolds = await times(4, () => owner.acquire('k', options));
  const holds = [[], []];
  const requestsOf = ({ wire }) =>
    new Set(wire.sent.filter(({ type }) => type === 'acquire').map(({ id }) => id));
  const join = (index) =>
    apps[index].acquire('k', options).then(
      (lock) => holds[index].push(lock),
      () => undefined,
    );

  for (const index of [0, 1]) {
    void join(index);
    await fleet.waiting('k', 1);
    await firstHolds[index].release();
    await until(() => holds[index].length === 1);
  }
  for (const index of [0, 1]) {
    void times(5, () => join(index));
    await fleet.waiting('k', 5 * (index + 1));
    expect(requestsOf(apps[index]).size).toBe(2);
  }
  await Promise.all(firstHolds.map((lock) => lock.release()));
  await until(() => holds.flat().length === 4);
  expect(holds.map(({ length }) => length)).toEqual([2, 2]);
});

it('gives permits that were scarce and are now free to calls whose wait is shorter than a round trip', async () => {
  let delay = 0;
  const fleet = newFleet(answeringLate(new MemoryLockStore(), () => delay));
  const [app, other] = await fleet.trio();
  const blocker = await other.acquire('k');
  const first = app.acquire('k', { permits: 5 });
  await fleet.waiting('k', 1);
  await blocker.release();
  await first;

  delay = 100;
  const locks = await times(4, () => app.acquire('k', { permits: 5, wait: 20 }));
  expect(locks.map(({ held }) => held)).toEqual([true, true, true, true]);
});
