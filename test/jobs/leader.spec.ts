import { once } from 'node:events';
import { Inject } from '@nestjs/common';
import { type Lock, LockService, WhileLeader } from 'nestjs-distributed-lock';
import { deferred } from '../support/wait.js';
import { fakeClock, pass, passUntil, settle, useApps, wireTo } from './apps.js';

const fleet = useApps();
beforeEach(() => fakeClock('2026-06-01T12:00Z'));
const untilAborted = ({ signal }: Lock) => once(signal, 'abort');

async function replica(body: (lock: Lock, locks: LockService) => unknown, options = {}) {
  class Relay {
    readonly region = 'eu';

    constructor(@Inject(LockService) readonly locks: LockService) {}

    @WhileLeader('relay:<this.region>')
    async run(lock: Lock) {
      await body(lock, this.locks);
    }
  }
  const app = await fleet.boot([Relay], options);
  return { app, locks: app.get(LockService), relay: app.get(Relay) };
}

it('runs on one replica, with the lock, for longer than a lease and with no warning of a long hold', async () => {
  const body = jest.fn((lock, locks) => (expect(locks.current()).toBe(lock), untilAborted(lock)));
  await Promise.all([1, 2, 3].map(() => replica(body, { lease: 600, longHold: 50 })));
  await pass(1300, 50);
  expect(body).toHaveBeenCalledTimes(1);
  expect(body.mock.calls[0][0]).toMatchObject({ keys: ['relay:eu'], held: true });
  expect([...fleet.errors, ...fleet.warnings]).toEqual([]);
});

it('on shutdown aborts the signal, and keeps the lock until the method has ended', async () => {
  const cleanedUp = deferred();
  const first = jest.fn(async (lock) => {
    await untilAborted(lock);
    await cleanedUp.promise;
    lock.signal.throwIfAborted();
  });
  const second = jest.fn(untilAborted);
  const { app } = await replica(first);
  await passUntil(() => first.mock.calls.length);
  await replica(second);

  const closed = app.close();
  await settle();
  const [[lock]] = first.mock.calls;
  expect(lock.signal.reason).toMatchObject({ code: 'LOCK_UNAVAILABLE', reason: 'closed' });
  expect(lock.held).toBe(true);
  expect(second).not.toHaveBeenCalled();
  cleanedUp.resolve();
  await closed;
  await passUntil(() => second.mock.calls.length);
  expect(second.mock.calls[0][0].token).toBeGreaterThan(lock.token);
  expect(fleet.errors).toEqual([]);
});

it('a replica that is only waiting closes at once, and never leads', async () => {
  const { locks } = await replica(untilAborted);
  const body = jest.fn();
  const { app } = await replica(body, { shutdownTimeout: Infinity });
  await passUntil(async () => (await locks.inspect('relay:eu'))?.waiting === 1);
  await app.close();
  expect((await locks.inspect('relay:eu')).waiting).toBe(0);
  expect(body).not.toHaveBeenCalled();
});

it('on loss aborts the signal, and campaigns again', async () => {
  const body = jest.fn(untilAborted);
  const { locks } = await replica(body);
  await passUntil(() => locks.forceRelease('relay:eu'));
  await passUntil(() => body.mock.calls.length === 2);
  expect(body.mock.calls[0][0].signal.reason).toMatchObject({ code: 'LOCK_LOST' });
  expect(body.mock.calls[1][0].held).toBe(true);
});

it('backs off further each time the method throws, and logs the error', async () => {
  const starts = [];
  await replica(() => {
    starts.push(performance.now());
    throw new Error('broker refused');
  });
  await passUntil(() => fleet.errors.length === 4);
  [100, 200, 400].forEach((pause, index) => {
    expect(starts[index + 1] - starts[index]).toBeGreaterThan(pause - 5);
    expect(fleet.errors[index]).toMatch(new RegExp(`Relay\\.run.* ${pause} ms: broker refused`));
  });
});

it('a method that returns has its signal aborted, and runs again after a rest', async () => {
  const starts = [];
  await replica(({ signal }) => starts.push({ at: performance.now(), signal }));
  await passUntil(() => starts.length === 2);
  expect(starts[0].signal.aborted).toBe(true);
  expect(starts[1].at - starts[0].at).toBeGreaterThan(990);
});

it('leads once a store that was down at boot is back', async () => {
  const wire = wireTo(fleet.store);
  wire.fault = () => 'fail';
  const body = jest.fn(untilAborted);
  await replica(body, { store: wire });
  await passUntil(() => wire.sent.length > 2);
  expect(body).not.toHaveBeenCalled();
  wire.fault = () => undefined;
  await passUntil(() => body.mock.calls.length);
});

it('a direct call does not run beside the leader', async () => {
  const body = jest.fn(untilAborted);
  const { relay } = await replica(body, { wait: 20 });
  await passUntil(() => body.mock.calls.length);
  const outcome = relay.run(body.mock.calls[0][0]).catch((error) => error);
  await pass(100, 10);
  expect(await outcome).toMatchObject({ code: 'LOCK_BUSY' });
});

it('two methods with one key stop the boot, since one would never run', async () => {
  class Relays {
    @WhileLeader('relay') async orders() {}
    @WhileLeader('relay') async invoices() {}
  }
  await expect(fleet.boot([Relays])).rejects.toThrow(/Relays\.invoices.*Relays\.orders.*own key/);
});
