import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../../support/clock.js';
import type { LockLostError } from '../../errors.js';
import { aborted, times } from '../fleet.js';
import { deferred, until } from '../wait.js';
import { BUSY, type Cases, LEASE, LOST, takes } from './case.js';

export const holding: Cases = {
  async 'keeps others out of a body that runs five leases, though a renewal fails'(fleet) {
    const [a, b] = await fleet.trio({ lease: LEASE });
    a.wire.once('renew', 'fail');
    await a.withLock('k', async (lock) => {
      await assert.rejects(b.acquire('k', { wait: 5 * LEASE }), BUSY);
      assert.equal(lock.signal.aborted, false);
    });
  },

  async 'tells a holder that cannot renew before it lets another in'(fleet) {
    const [a, b] = await fleet.trio({ lease: LEASE });
    const first = await a.acquire('k');
    const { signal } = first;
    a.wire.fault = () => 'drop';
    const second = await b.acquire('k');
    assert.equal(signal.aborted, true);
    assert.ok(second.token > first.token);

    a.wire.fault = () => undefined;
    assert.equal(first.held, false);
    await assert.rejects(first.release(), LOST);
    assert.equal(await a.tryAcquire('k'), null);
    await second.release();
  },

  async 'lets a waiter in within the lease and half a second of the holder dying'(fleet) {
    const [a, b] = await fleet.trio({ lease: LEASE });
    await a.acquire('k');
    await a.wire.crash();
    await takes(0, LEASE + 500, () => b.acquire('k'));
  },

  async 'counts the lease from the grant, not from the start of the wait'(fleet) {
    const [a, b] = await fleet.trio({ lease: LEASE });
    const lock = await a.acquire('k');
    const waiter = b.withLock('k', async (granted) => {
      await sleep(LEASE / 2);
      return granted.held;
    });
    await sleep(2 * LEASE);
    await lock.release();
    assert.equal(await waiter, true);
  },

  async 'rejects with the result when the lock was removed under the holder'(fleet) {
    const [a, b] = await fleet.trio();
    a.wire.hints = false;
    const call = a.withLock('k', async () => ((await b.registry.forceRelease('k')) ? 'result' : 'not held'));
    await assert.rejects(
      call,
      (error: LockLostError) => error.code === 'LOCK_LOST' && error.result === 'result',
    );
  },

  async 'shows holders and waiters, and passes the lock on when it is released by force'(fleet) {
    const [a, b, c] = await fleet.trio({ lease: 3 * LEASE });
    assert.equal(await c.registry.inspect('k'), null);
    assert.equal(await c.registry.forceRelease('k'), false);
    const lock = await a.acquire('k', { name: 'report' });
    const waiters = [a, b, b].map((replica) => replica.withLock('k', ({ token }) => token));
    await fleet.waiting('k', 3);

    const { holders, ...info } = (await c.registry.inspect('k')) ?? assert.fail();
    assert.deepEqual(info, { key: 'k', mode: 'exclusive', waiting: 3 });
    assert.deepEqual(
      holders.map(({ pid, method, token }) => [pid, method, token]),
      [[process.pid, 'report', lock.token]],
    );
    assert.ok(holders.every(({ age, remaining }) => age >= 0 && remaining > 0 && remaining <= 3 * LEASE));

    assert.equal(await c.registry.forceRelease('k'), true);
    await aborted(lock);
    assert.ok((await Promise.all(waiters)).every((token) => token > lock.token));
    await assert.rejects(lock.release(), LOST);
  },

  async 'succeeds once, and leaves the lock free, when a reply is lost'(fleet) {
    const [a] = await fleet.trio({ lease: 20 * LEASE });
    for (const type of ['acquire', 'release'] as const) {
      let runs = 0;
      a.wire.once(type, 'lose-reply');
      await a.withLock('k', () => runs++, { wait: 0 });
      assert.equal(runs, 1);
      await fleet.free('k');
    }
  },

  async 'resolves, retries the release and renews no more when the release fails'(fleet) {
    const [a] = await fleet.trio({ lease: LEASE });
    a.wire.once('release', 'fail');
    assert.equal(await a.withLock('k', () => 'done'), 'done');
    a.wire.sent.length = 0;
    await sleep(LEASE);
    assert.deepEqual(
      a.wire.sent.map(({ type }) => type),
      ['release'],
    );
  },

  async 'refuses an acquire that arrives after its caller gave up'(fleet) {
    const [a, b] = await fleet.trio();
    a.wire.fault = ({ type }) => (type === 'acquire' ? 'fail' : undefined);
    await assert.rejects(a.acquire('k', { wait: 0 }), { code: 'LOCK_UNAVAILABLE' });
    await until(() => a.wire.sent.some(({ type }) => type === 'release'));
    await a.registry.inspect('k');

    const ignore = (): void => undefined;
    const listener = { wake: ignore, revoked: ignore, resumed: ignore, reset: ignore };
    const late = fleet.store.connect({ prefix: fleet.prefix, client: 'late', listener });
    await late.ping();
    await new Promise((resolve) => late.execute(a.wire.sent.slice(0, 1), resolve));
    const lock = await b.tryAcquire('k');
    await late.close();
    assert.ok(lock);
  },

  async 'ends a hold at maxHold, though it renews until then'(fleet) {
    const [a, b] = await fleet.trio({ lease: LEASE });
    const lock = await a.acquire('k', { maxHold: 2 * LEASE });
    const { signal } = lock;
    const next = await takes(2 * LEASE - 100, 2 * LEASE + 500, () =>
      Promise.race([a.acquire('k'), b.acquire('k')]),
    );
    assert.equal((signal.reason as LockLostError).reason, 'max-hold');
    await assert.rejects(lock.release(), LOST);
    assert.equal(next.held, true);
  },

  async 'keeps others out for minHold, in the same process too, without delaying the caller'(fleet) {
    const [a, b] = await fleet.trio();
    const start = now();
    const first = a.withLock('k', () => 'first', { minHold: 1500 });
    const queued = a.withLock('k', () => now() - start);
    await takes(0, 1000, () => first);
    for (const replica of [a, b]) assert.equal(await replica.tryAcquire('k'), null);
    assert.ok((await queued) >= 1499);
  },

  async 'frees the lock at once when the body throws, whatever minHold says'(fleet) {
    const [a, b] = await fleet.trio();
    const decline = (): Promise<never> => Promise.reject(new Error('declined'));
    await assert.rejects(a.withLock('k', decline, { wait: 0, minHold: '1 min' }), /declined/);
    assert.ok(await b.tryAcquire('k'));
  },

  async 'runs a double-clicked submit once'(fleet) {
    const [a, b] = await fleet.trio();
    let orders = 0;
    await times(6, (index) =>
      (index % 2 ? a : b).withLock('k', () => orders++, { wait: 0, minHold: '3s' }).catch(() => undefined),
    );
    assert.equal(orders, 1);
  },

  async 'lets holders finish and rejects waiters when it closes'(fleet) {
    const [a, b] = await fleet.trio({ shutdownTimeout: '10s' });
    const [entered, finish] = [deferred(), deferred()];
    const holder = a.withLock('k', async () => {
      entered.resolve();
      await finish.promise;
      return a.withLock('other', () => 'finished');
    });
    await entered.promise;
    const waiter = a.acquire('k');
    const closed = a.close();
    await assert.rejects(waiter, { code: 'LOCK_UNAVAILABLE' });
    await assert.rejects(a.acquire('free'), { code: 'LOCK_UNAVAILABLE' });
    finish.resolve();
    assert.equal(await holder, 'finished');
    await closed;
    await ((await b.tryAcquire('k')) ?? assert.fail()).release();
  },

  async 'keeps a record that only moves forward, and lets one of many writers win'(fleet) {
    const replicas = await fleet.trio();
    const [{ registry }] = replicas;
    assert.equal((await registry.readRecord('job')).version, 0);
    for (const version of [5, 2 ** 52]) {
      const seen = await Promise.all(
        replicas.map((each, index) => each.registry.advanceRecord('job', version, `é ${index}`, 60_000)),
      );
      assert.equal(seen.filter(({ value }, index) => value === `é ${index}`).length, 1);
    }
    const record = await registry.advanceRecord('job', 4, 'stale', 60_000);
    assert.equal(record.version, 2 ** 52);
    assert.ok(Math.abs(record.now - Date.now()) < 5000);
    assert.ok(await replicas[1].tryAcquire('job'));

    const names = new Set<string>();
    for await (const page of registry.scan('record', '')) for (const name of page) names.add(name);
    assert.deepEqual([...names], ['job']);
    await registry.advanceRecord('brief', 1, 'value', 100);
    await until(async () => (await registry.readRecord('brief')).version === 0);
  },
};
