import { MemoryLockStore, StoreError } from 'nestjs-distributed-lock/core';
import { WAITER_TTL } from '../../lib/stores/protocol.js';
import { times } from '../../lib/testing/fleet.js';
import { blockEventLoop, until } from '../support/wait.js';
import { answeringLate, useFleets, watch } from './support.js';

const newFleet = useFleets();
const count = (app, type) => app.wire.sent.filter((operation) => operation.type === type).length;

/** Has `app` wait for a key that `other` holds, and lets it go. Gives the waiting call. */
async function handOver(fleet, app, other, body) {
  const blocker = await other.acquire('k');
  const call = app.withLock('k', body);
  await fleet.waiting('k', 1);
  app.wire.sent.length = 0;
  void blocker.release();
  return call;
}

describe('a grant that comes in a hint', () => {
  it('starts the body without asking again, and is extended in the background', async () => {
    const fleet = newFleet(answeringLate(new MemoryLockStore(), ({ type }) => (type === 'renew' ? 50 : 0)));
    const [app, other] = await fleet.trio();
    const [acquires, renewals, info] = await handOver(fleet, app, other, async () => [
      count(app, 'acquire'),
      count(app, 'renew'),
      await other.registry.inspect('k'),
    ]);
    expect([acquires, renewals]).toEqual([0, 1]);
    expect(info.holders[0].remaining).toBeGreaterThan(10 * WAITER_TTL);
  });

  it('survives a body that blocks the event loop past the life of its place', async () => {
    const fleet = newFleet(answeringLate(new MemoryLockStore(), ({ type }) => (type === 'renew' ? 5 : 0)));
    const [app, other] = await fleet.trio();
    await expect(
      handOver(fleet, app, other, () => blockEventLoop(WAITER_TTL + 100)),
    ).resolves.toBeUndefined();
  });

  it('is lost before the next holder enters if it cannot be extended', async () => {
    const fleet = newFleet();
    const [app, other, third] = await fleet.trio();
    app.wire.fault = ({ type }) => (type === 'renew' ? 'drop' : undefined);
    const call = handOver(fleet, app, other, async ({ signal }) => {
      await third.acquire('k');
      return signal.aborted;
    });
    await expect(call).rejects.toMatchObject({ reason: 'expired', result: true });
  });
});

describe('in virtual time', () => {
  beforeEach(() => jest.useFakeTimers({ doNotFake: ['nextTick', 'queueMicrotask'] }));
  afterEach(() => jest.useRealTimers());

  it.each([
    [true, 20],
    [false, 200],
  ])('a waiter whose store delivers hints (%s) asks at most %d times a minute', async (hints, most) => {
    const [app, other] = await newFleet().trio();
    app.wire.hints = hints;
    const blocker = await other.acquire('k');
    const call = watch(app.acquire('k', { wait: Infinity }));
    await jest.advanceTimersByTimeAsync(60_000);
    expect(count(app, 'acquire')).toBeLessThanOrEqual(most);
    await blocker.release();
    await jest.advanceTimersByTimeAsync(hints ? 1 : 400);
    expect(call.outcome).toBe('resolved');
  });

  it('an idle waiter whose store has gone silent is not told that the key is busy', async () => {
    const [app, other] = await newFleet().trio();
    await other.acquire('k');
    const call = watch(app.acquire('k', { wait: 4000 }));
    await jest.advanceTimersByTimeAsync(3000);
    app.wire.fault = () => 'drop';
    await jest.advanceTimersByTimeAsync(3000);
    expect(call.outcome).toBe('LOCK_UNAVAILABLE');
    app.wire.fault = () => undefined;
    await jest.advanceTimersByTimeAsync(3000);
  });

  it('a waiter that drops out for 1.6 s in every 3 s keeps its place among four busy apps', async () => {
    const fleet = newFleet();
    const pause = (delay) => new Promise((resolve) => setTimeout(resolve, delay));
    const [app, ...others] = await times(5, () => fleet.replica({ wait: Infinity }));
    let running = true;
    const loops = others.map(async (other) => {
      while (running) await other.withLock('k', () => pause(700));
    });

    for (let start = 0; start < 3000; start += 250) {
      const call = watch(app.withLock('k', () => undefined));
      await jest.advanceTimersByTimeAsync(start % 1400);
      for (let round = 0; round < 2 && !call.outcome; round++) {
        Object.assign(app.wire, { hints: false, fault: () => 'fail' });
        await jest.advanceTimersByTimeAsync(1600);
        Object.assign(app.wire, { hints: true, fault: () => undefined });
        await jest.advanceTimersByTimeAsync(1400);
      }
      expect(call.outcome).toBe('resolved');
    }
    running = false;
    await jest.advanceTimersByTimeAsync(5000);
    await Promise.all(loops);
  });

  it('a grant from a hint survives the loss of the reply to its first renewal', async () => {
    const store = answeringLate(new MemoryLockStore(), () => (delays.length > 0 ? delays.pop() : 0));
    const delays = [];
    const [app, other] = await newFleet({ ...store, clock: new MemoryLockStore().clock }).trio();
    const blocker = await other.acquire('k');
    const call = watch(app.withLock('k', () => new Promise((resolve) => setTimeout(resolve, 1700))));
    await jest.advanceTimersByTimeAsync(10);
    delays.push(60_000, 0);
    void blocker.release();
    await jest.advanceTimersByTimeAsync(3000);
    expect([call.outcome, count(app, 'renew')]).toEqual(['resolved', 2]);
  });

  it('one ping that hangs does not open the breaker while locks work', async () => {
    const memory = new MemoryLockStore();
    let pings = 0;
    const ping = () => (++pings === 2 ? new Promise<void>(() => undefined) : Promise.resolve());
    const connect = (context) => ({ ...memory.connect(context), ping });
    const app = await newFleet({ connect, clock: memory.clock }).replica();
    const events = [];
    app.events.subscribe(({ type }) => type.startsWith('store') && events.push(type));
    const check = watch(app.ping());
    for (let step = 0; step < 10; step++) {
      await app.withLock('k', () => undefined);
      await jest.advanceTimersByTimeAsync(300);
    }
    expect([check.outcome, events]).toEqual(['LOCK_UNAVAILABLE', []]);
  });

  it('runOnce ends within wait plus 2 s when the store goes silent after the grant', async () => {
    const app = await newFleet().replica();
    app.wire.fault = ({ type }) => (type === 'acquire' ? undefined : 'drop');
    const call = watch(app.runOnce('k', () => undefined, { wait: 0 }));
    await jest.advanceTimersByTimeAsync(2000);
    expect(call.outcome).toBe('LOCK_UNAVAILABLE');
    app.wire.fault = () => undefined;
    await jest.advanceTimersByTimeAsync(3000);
  });

  it('a hold whose renewals fail shortly before maxHold has expired', async () => {
    const app = await newFleet().replica();
    const { signal } = await app.acquire('k', { lease: 1500, maxHold: 1950 });
    app.wire.fault = () => 'fail';
    await jest.advanceTimersByTimeAsync(1500);
    expect(signal.reason.reason).toBe('expired');
  });
});

it('does not count a blocked event loop against the store', async () => {
  const app = await newFleet(answeringLate(new MemoryLockStore(), () => 150)).replica();
  const call = app.withLock('k', () => 'ran', { wait: 0 });
  await until(() => count(app, 'acquire') === 1);
  blockEventLoop(2100);
  await expect(call).resolves.toBe('ran');
  expect(count(app, 'acquire')).toBe(1);
});

it('tells a key that the store refuses from an outage', async () => {
  const refusal = new StoreError('a foreign value', { untouched: true, permanent: true, keyOnly: true });
  const memory = new MemoryLockStore();
  const connect = (context) => ({ ...memory.connect(context), execute: (_, answer) => answer(0, refusal) });
  const app = await newFleet({ connect }).replica();
  await expect(app.acquire('k')).rejects.toMatchObject({ code: 'LOCK_UNAVAILABLE', reason: 'key' });
});

it('runs no body after its signal has aborted, although the abort made room for it', async () => {
  const app = await newFleet().replica();
  const cancel = new AbortController();
  const { signal } = cancel;
  const outer = await app.acquire('k');
  await outer.run(() => app.acquire('k', { mode: 'read' }));
  const calls = outer.run(() => [app.acquire('k', { signal }), app.acquire('k', { mode: 'read', signal })]);
  cancel.abort();
  expect((await Promise.allSettled(calls)).map(({ status }) => status)).toEqual(['rejected', 'rejected']);
});
