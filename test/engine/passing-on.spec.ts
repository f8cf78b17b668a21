import { MemoryLockStore } from 'nestjs-distributed-lock/core';
import { nextStep } from '../../lib/engine/keys/policy.js';
import { EXCLUSIVE, READ as READER } from '../../lib/stores/protocol.js';
import { times } from '../../lib/testing/fleet.js';
import { deferred, until } from '../support/wait.js';
import { answeringLate, useFleets, watch } from './support.js';

const newFleet = useFleets();
const READ = { mode: 'read' } as const;
const sentTypes = (app) => app.wire.sent.map(({ type }) => type);

describe('the next step for a grant whose turn ends at 10', () => {
  const grant = { permits: EXCLUSIVE, entries: 1, holds: 0, writers: 0, turnEnd: 10 };
  const writer = { holds: 1, writers: 1 };
  it.each([
    ['nobody inside or waiting', {}, undefined, 5, 'release'],
    ['a waiting writer', {}, EXCLUSIVE, 5, 'pass-on'],
    ['a waiting writer after the turn', {}, EXCLUSIVE, 10, 'release'],
    ['its first call, however late', { entries: 0 }, EXCLUSIVE, 50, 'pass-on'],
    ['a writer inside and one waiting', writer, EXCLUSIVE, 5, 10],
    ['a writer inside', writer, undefined, 5, Infinity],
    ['a reader inside and one waiting', { holds: 1 }, READER, 5, 'pass-on'],
    ['a reader inside', { holds: 1 }, undefined, 5, 'downgrade'],
    ['a reader inside and a waiting writer', { holds: 1 }, EXCLUSIVE, 5, 10],
    ['the same after the turn', { holds: 1 }, EXCLUSIVE, 10, 'downgrade'],
    ["a reader inside during a writer's minHold", { holds: 1, writeKeptUntil: 70 }, undefined, 5, 70],
    ["a waiting reader during a writer's minHold", { writeKeptUntil: 70 }, READER, 5, 'release'],
    ["a reader's minHold", { readKeptUntil: 70 }, EXCLUSIVE, 5, 'downgrade'],
    ['a read grant and a waiting writer', { permits: READER }, EXCLUSIVE, 5, 'release'],
    ['a lost grant', { isUsableAt: () => false }, EXCLUSIVE, 5, 'release'],
  ])('with %s', (_, facts, wanted, time, step) => {
    const view = { ...grant, writeKeptUntil: 0, readKeptUntil: 0, isUsableAt: () => true, ...facts };
    expect(nextStep(view, wanted, time)).toBe(step);
  });
});

describe('within one turn', () => {
  // A turn lasts 10 ms, so the clock stands still.
  beforeEach(() => void jest.spyOn(performance, 'now').mockReturnValue(performance.now()));
  afterEach(() => jest.restoreAllMocks());

  it('lets a burst of calls go with the release alone', async () => {
    const app = await newFleet().replica();
    await times(16, () => app.withLock('k', () => undefined, READ));
    expect(sentTypes(app)).toEqual(['acquire', 'release']);
  });

  it('never refuses a read from elsewhere while workers in a loop only read', async () => {
    const [app, other] = await newFleet().trio();
    let refused = 0;
    const write = app.withLock('k', () => undefined);
    await Promise.all([
      write,
      times(8, async () => {
        for (let call = 0; call < 10; call++) {
          const read = () =>
            other.withLock('k', () => undefined, { ...READ, wait: 0 }).catch(() => refused++);
          await app.withLock('k', () => write.then(read), READ);
        }
      }),
    ]);
    expect(refused).toBe(0);
    expect(await other.tryAcquire('k')).not.toBeNull();
  });

  it("keeps a reader's minHold as a read, after a writer before it and one that gave up", async () => {
    const [app, other] = await newFleet().trio();
    const [inside, leave] = [deferred(), deferred()];
    const cancel = new AbortController();
    const calls = Promise.allSettled([
      app.withLock('k', () => undefined),
      app.withLock('k', () => (inside.resolve(), leave.promise), { ...READ, minHold: 2000 }),
      app.withLock('k', () => undefined, { signal: cancel.signal }),
    ]);
    await inside.promise;
    cancel.abort();
    await (await other.acquire('k', { ...READ, wait: 0 })).release();
    leave.resolve();
    await calls;
    await (await other.acquire('k', { ...READ, wait: 0 })).release();
    expect(await other.tryAcquire('k')).toBeNull();
  });

  it('leaves minHold to the store', async () => {
    const [app, other] = await newFleet().trio();
    await times(5, () => app.withLock('k', () => undefined, { ...READ, minHold: '1 min' }));
    expect(sentTypes(app)).toEqual(['acquire', 'release']);
    expect(await other.tryAcquire('k')).toBeNull();
  });

  it('leaves the verdict to the release when the confirmation fails', async () => {
    const store = answeringLate(new MemoryLockStore(), ({ type }) => (type === 'renew' ? 20 : 0));
    const [app, other] = await newFleet(store).trio();
    const [first, last] = await times(2, () => app.acquire('k', READ));
    app.wire.hints = false;
    await other.registry.forceRelease('k');
    const releases = [];
    app.wire.fault = ({ type }) => {
      if (type !== 'renew') return undefined;
      queueMicrotask(() => releases.push(watch(last.release())));
      return 'lose-reply';
    };

    releases.push(watch(first.release()));
    await until(() => releases.length === 2 && releases.every(({ outcome }) => outcome));
    expect(releases.map(({ outcome }) => outcome)).toEqual(['LOCK_LOST', 'LOCK_LOST']);
  });
});
