import { MemoryLockStore } from 'nestjs-distributed-lock/core';
import { STORE_TIMEOUT } from '../../lib/stores/protocol.js';
import { times } from '../../lib/testing/fleet.js';
import { answeringLate, useFleets } from './support.js';

const newFleet = useFleets();

/** Gives `app` a permit that it had to wait for. */
async function waitForPermit(fleet, app, blocker, permits) {
  const permit = app.acquire('k', { permits });
  await fleet.waiting('k', 1);
  void blocker.release();
  await permit;
}

it('queues for all the permits that its calls need, ahead of later processes', async () => {
  const fleet = newFleet();
  const [owner, app, later] = await fleet.trio();
  const options = { permits: 4 };
  const [blocker, ...others] = await times(4, () => owner.acquire('k', options));

  await waitForPermit(fleet, app, blocker, 4);
  const calls = times(3, () => app.acquire('k', options));
  await fleet.waiting('k', 3);
  times(3, () => later.acquire('k', options)).catch(() => undefined);
  await fleet.waiting('k', 6);
  await Promise.all(others.map((lock) => lock.release()));
  await expect(calls).resolves.toHaveLength(3);
});

it.each([20, STORE_TIMEOUT * 0.6])(
  'gives free permits to calls with a short wait just after waiting, when a round trip takes %d ms',
  async (roundTrip) => {
    let delay = 0;
    const fleet = newFleet(answeringLate(new MemoryLockStore(), () => delay));
    const [app, other] = await fleet.trio();
    await waitForPermit(fleet, app, await other.acquire('k'), 5);

    delay = roundTrip;
    const locks = await times(4, () => app.acquire('k', { permits: 5, wait: 5 }));
    expect(locks.map(({ held }) => held)).toEqual([true, true, true, true]);
  },
);
