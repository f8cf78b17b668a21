import { performance } from 'node:perf_hooks';
import { MemoryLockStore } from 'nestjs-distributed-lock/core';
import { times } from '../../lib/testing/fleet.js';
import { sleep, until } from '../support/wait.js';
import { answeringLate, useFleets, watch } from './support.js';

const newFleet = useFleets();
const READ = { mode: 'read' } as const;
const sent = (app, type) => app.wire.sent.filter((operation) => operation.type === type);

// A turn lasts 10 ms, so the engine's clock stands still unless a test moves it.
let time: number;
beforeEach(() => {
  time = performance.now();
  jest.spyOn(performance, 'now').mockImplementation(() => time);
});
afterEach(() => jest.restoreAllMocks());

/** Five read locks in one grant, four of them asked for after an earlier call under it had resolved. */
async function crowd(app, options = {}) {
  const [early, first] = await times(2, () => app.acquire('k', READ));
  await early.release();
  app.wire.sent.length = 0;
  return [first, ...(await times(4, () => app.acquire('k', { ...READ, ...options })))];
}

it('serves workers in a loop from one grant for a whole turn, although all of them wait at times', async () => {
  const app = await newFleet().replica();
  await times(8, async (worker) => {
    for (let call = 0; call < 20; call++) {
      const writes = call === 0 || (call + worker) % 10 === 0;
      await app.withLock('k', () => sleep(0), writes ? {} : READ);
    }
  });
  expect(sent(app, 'acquire')).toHaveLength(1);
});

it('has freed the lock by the time that the last call resolves', async () => {
  const [app, other] = await newFleet().trio();
  const releases = (await crowd(app)).map((lock) => lock.release());
  await Promise.all(releases);
  expect(app.wire.sent.map(({ type }) => type)).toEqual(['renew', 'release']);
  expect(await other.tryAcquire('k')).not.toBeNull();
});

it('lets a burst of calls go with the release alone', async () => {
  const app = await newFleet().replica();
  await times(16, () => app.withLock('k', () => undefined, READ));
  expect(app.wire.sent.map(({ type }) => type)).toEqual(['acquire', 'release']);
});

it('ends with the turn if the store does not confirm', async () => {
  const fleet = newFleet();
  const [app, other] = await fleet.trio();
  const locks = await crowd(app);
  const writer = other.acquire('k');
  await fleet.waiting('k', 1);
  app.wire.once('renew', 'drop');
  const releases = Promise.all(locks.map((lock) => lock.release()));
  await until(() => sent(app, 'renew').length === 1);
  expect(sent(app, 'release')).toEqual([]);

  time += 10;
  await releases;
  expect((await writer).held).toBe(true);
});

it('still expects callers in the next turn, and forgets the key when they stay away', async () => {
  const app = await newFleet().replica();
  const locks = await crowd(app);
  time += 10;
  await Promise.all(locks.map((lock) => lock.release()));
  await times(4, () => app.withLock('k', () => undefined, READ));
  expect(app.wire.sent.map(({ type }) => type)).toEqual(['release', 'acquire', 'renew', 'release']);

  const last = await crowd(app);
  time += 10;
  await Promise.all(last.map((lock) => lock.release()));
  await until(() => app['runtime'].lanes.size === 0);
});

it('ends at once for a local writer, which a read grant cannot serve', async () => {
  const app = await newFleet().replica();
  const locks = await crowd(app);
  app.wire.once('renew', 'drop');
  for (const lock of locks) void lock.release();
  expect((await app.acquire('k')).held).toBe(true);
});

it('does not keep the last call waiting for a long hold that enters after it', async () => {
  const app = await newFleet().replica();
  const releases = (await crowd(app)).map((lock) => lock.release());
  await releases[0];
  const long = await app.acquire('k', READ);
  expect(sent(app, 'acquire')).toEqual([]);

  time += 4;
  await Promise.all(releases);
  expect(long.held).toBe(true);
});

it('ends at once for a call of this process that asks the store on its own', async () => {
  const app = await newFleet().replica();
  const releases = (await crowd(app)).map((lock) => lock.release());
  await releases[0];
  expect(await app.tryAcquire('k')).not.toBeNull();
});

it('shares the lock with other processes as soon as a write has resolved and only its readers are in', async () => {
  const [app, other] = await newFleet().trio();
  const write = await app.acquire('k');
  const readers = times(8, () => app.acquire('k', READ));
  await write.release();
  expect(await other.tryAcquire('k', READ)).not.toBeNull();
  await readers;
});

it('asks the store about a write before the readers behind it start', async () => {
  const app = await newFleet().replica();
  const [, checksSeen] = await Promise.all([
    app.withLock('k', () => undefined),
    times(3, () => app.withLock('k', () => sent(app, 'renew').length, READ)),
  ]);
  expect(Math.min(...checksSeen)).toBeGreaterThan(0);
});

it('leaves the verdict to the release when the confirmation fails', async () => {
  const [app, other] = await newFleet().trio();
  const locks = await crowd(app);
  app.wire.hints = false;
  await other.registry.forceRelease('k');
  app.wire.once('renew', 'fail');

  const outcomes = await Promise.all(locks.map((lock) => lock.release().catch(({ code }) => code)));
  expect(outcomes).toEqual(Array(5).fill('LOCK_LOST'));
});

it('leaves minHold to the store', async () => {
  const [app, other] = await newFleet().trio();
  await Promise.all((await crowd(app, { minHold: '1 min' })).map((lock) => lock.release()));
  expect(app.wire.sent.map(({ type }) => type)).toEqual(['release']);
  expect(await other.tryAcquire('k')).toBeNull();
});

it('rejects every ended call once the store has said that the grant is gone, even if it then fails', async () => {
  const fleet = newFleet(answeringLate(new MemoryLockStore(), ({ type }) => (type === 'renew' ? 20 : 0)));
  const [app, other] = await fleet.trio();
  const locks = await crowd(app);
  app.wire.hints = false;
  await other.registry.forceRelease('k');
  app.wire.fault = ({ type }) => (type === 'release' ? 'fail' : undefined);

  const releases = locks.map((lock) => watch(lock.release()));
  await until(() => releases.every(({ outcome }) => outcome));
  expect(releases.map(({ outcome }) => outcome)).toEqual(Array(5).fill('LOCK_LOST'));
  app.wire.fault = () => undefined;
});
