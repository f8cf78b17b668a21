import { MemoryLockStore } from 'nestjs-distributed-lock/core';
import { times } from '../../lib/testing/fleet.js';
import { blockEventLoop, until } from '../support/wait.js';
import { answeringLate, useFleets, watch } from './support.js';

const newFleet = useFleets();

describe('a loss that is noticed after a pause', () => {
  it('ends the hold once, although an abort listener releases it too', async () => {
    const app = await newFleet().replica({ shutdownTimeout: '20s' });
    const released = [];
    app.events.subscribe((event) => event.type === 'released' && released.push(event.keys));

    const call = app.withLock(
      'k',
      (lock) => {
        lock.signal.addEventListener('abort', () => void lock.release());
        blockEventLoop(350);
      },
      { lease: 300 },
    );
    await expect(call).rejects.toMatchObject({ code: 'LOCK_LOST' });
    expect(released).toEqual([['k']]);

    // A call counted out twice would let closing go ahead under the next holder.
    const lock = await app.acquire('other');
    const closing = app.close();
    await app.ping();
    expect(lock.held).toBe(true);
    await lock.release();
    await closing;
  });

  it('does not start a body whose lease ran out while it waited for the event loop', async () => {
    const app = await newFleet().replica({ lease: 300 });
    const heldAtStart = [];
    const body = (lock) => {
      if (heldAtStart.push(lock.held) === 1) blockEventLoop(350);
    };

    // Both grants come in one reply, and the first body outlasts the second's lease.
    await Promise.allSettled([app.withLock('a', body), app.withLock('b', body)]);
    expect(heldAtStart).not.toContain(false);
  });

  it('refuses the nested calls that wait for their turn', async () => {
    const app = await newFleet().replica({ wait: Infinity });
    const outer = await app.acquire('k');
    await outer.run(() => app.acquire('k'));
    const second = watch(outer.run(() => app.acquire('k')));

    await app.registry.forceRelease('k');
    expect(await until(() => second.outcome, 3000)).toBe('LOCK_LOST');
  });
});

it('rejects a call that ended while the news of its loss was on the way, although the store then goes silent', async () => {
  const store = answeringLate(new MemoryLockStore(), ({ type }) => (type === 'renew' ? 200 : 0));
  const [app, other] = await newFleet(store).trio();
  const [first, second] = await times(3, () => app.acquire('k', { mode: 'read' }));
  let late;
  app.wire.hints = false;
  await other.registry.forceRelease('k');
  app.wire.fault = () => {
    app.wire.fault = () => 'drop';
    queueMicrotask(() => (late = watch(second.release())));
    return undefined;
  };

  await expect(first.release()).rejects.toMatchObject({ code: 'LOCK_LOST' });
  expect(await until(() => late.outcome)).toBe('LOCK_LOST');
});
