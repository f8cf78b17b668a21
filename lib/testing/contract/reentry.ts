import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Room, times } from '../fleet.js';
import { deferred } from '../wait.js';
import { BUSY, type Cases, DEADLOCK, LOST } from './case.js';

export const reentry: Cases = {
  async 're-enters with the same token and no round trip'(fleet) {
    const a = await fleet.replica();
    await a.withLock('k', async (outer) => {
      a.wire.sent.length = 0;
      await a.withLock('k', (inner) => {
        assert.equal(inner.token, outer.token);
        assert.equal(a.current(), inner);
      });
      await sleep(10);
      assert.equal(a.current(), outer);
      assert.deepEqual(a.wire.sent, []);
    });
    assert.equal(a.current(), undefined);
  },

  async 'makes parallel nested calls take turns'(fleet) {
    const a = await fleet.replica();
    const room = new Room();
    await a.withLock('k', () =>
      times(5, () => a.withLock('k', () => room.visit(() => a.withLock('k', () => sleep(5))))),
    );
    assert.equal(room.most, 1);
  },

  async 'keeps the lock for a nested call that outlives the outer one'(fleet) {
    const [a, b] = await fleet.trio();
    const finish = deferred();
    const { nested, sibling, token } = await a.withLock('k', (lock) => ({
      nested: a.withLock('k', () => finish.promise),
      sibling: a.withLock('k', (late) => late.token),
      token: lock.token,
    }));
    assert.equal(await b.tryAcquire('k'), null);
    finish.resolve();
    await nested;
    assert.ok((await sibling) > token);
    await fleet.free('k');
  },

  async 'treats work that starts after the hold, or is detached from it, as a new call'(fleet) {
    const [a, b] = await fleet.trio();
    const later = deferred();
    const { leftover } = await a.withLock('k', async () => {
      assert.equal(await a.detached(() => a.tryAcquire('k')), null);
      return { leftover: later.promise.then(() => a.acquire('k', { wait: 0 })) };
    });
    await b.acquire('k');
    later.resolve();
    await assert.rejects(leftover, BUSY);
  },

  async 'shows a handle to nested calls only inside run()'(fleet) {
    const a = await fleet.replica();
    const lock = await a.acquire('k');
    assert.equal(await a.tryAcquire('k'), null);
    assert.equal(await lock.run(() => a.withLock('k', ({ token }) => token, { wait: 0 })), lock.token);
  },

  async 'refuses to nest a non-reentrant call, or to enter a lost hold'(fleet) {
    const a = await fleet.replica();
    const call = a.withLock(
      'k',
      async () => {
        await assert.rejects(a.acquire('k', { reentrant: false }), DEADLOCK);
        await sleep(600);
        await assert.rejects(a.acquire('k'), LOST);
      },
      { maxHold: 500 },
    );
    await assert.rejects(call, LOST);
  },
};
