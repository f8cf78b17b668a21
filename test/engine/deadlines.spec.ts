import { MemoryLockStore } from 'nestjs-distributed-lock/core';
import { STORE_TIMEOUT } from '../../lib/stores/protocol.js';
import { sleep } from '../support/wait.js';
import { answeringLate, useFleets } from './support.js';

const newFleet = useFleets();
/** Two answers this slow take well over a store timeout, and one takes well under. */
const SLOW = STORE_TIMEOUT * 0.75;
const TIMER_LAG = 400;

describe('a multi-key call on a slow store ends within wait plus one store timeout', () => {
  it('when it has keys to give back', async () => {
    let delay = 0;
    const [app, other] = await newFleet(answeringLate(new MemoryLockStore(), () => delay)).trio();
    await other.acquire('b');
    delay = SLOW;

    const startedAt = performance.now();
    await expect(app.acquire(['a', 'b'], { wait: 0 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    expect(performance.now() - startedAt).toBeLessThan(STORE_TIMEOUT + TIMER_LAG);
  });

  it('when the store has to hear of the shared token', async () => {
    let delay = 0;
    const app = await newFleet(answeringLate(new MemoryLockStore(), () => delay)).replica();
    const outer = await app.acquire('a');
    // Tokens follow the clock: the next is beyond those reserved for the first grant.
    await sleep(20);
    delay = SLOW;

    const startedAt = performance.now();
    await Promise.allSettled([outer.run(() => app.acquire(['a', 'b'], { wait: 0 }))]);
    expect(performance.now() - startedAt).toBeLessThan(STORE_TIMEOUT + TIMER_LAG);
  });
});

it('goes on waiting when the store fails to take the token that the keys of a call share', async () => {
  const fleet = newFleet();
  const [app, other] = await fleet.trio();
  const blocker = await other.acquire('b');
  const call = app.withLock(['a', 'b'], () => 'ran', { wait: Infinity });
  await fleet.waiting('b', 1);
  await sleep(20);

  app.wire.once('renew', 'fail');
  await blocker.release();
  await expect(call).resolves.toBe('ran');
  expect(app.wire.sent.map(({ type }) => type)).toContain('renew');
});
