import { hostname } from 'node:os';
import { Room, times } from '../../lib/testing/fleet.js';
import { deferred, sleep, until } from '../support/wait.js';
import { useFleets, watch } from './support.js';

const newFleet = useFleets();
const nothing = () => undefined;
const isFree = (engine, key) => engine.registry.inspect(key).then((info) => info === null);

it('keeps exclusive locks until the function settles, and no other kind', async () => {
  const [app, other] = await newFleet().trio();
  const events = [];
  app.events.subscribe((event) => 'keys' in event && event.keys[0] === 'kept' && events.push(event.type));
  const result = await app.deferRelease(async () => {
    await app.withLock('kept', nothing);
    await (await app.acquire('handle')).release();
    await app.withLock('read', nothing, { mode: 'read' });
    await app.withLock('permit', nothing, { permits: 2 });
    await app.withLock('opted out', nothing, { keepUntilCommit: false });
    const free = await Promise.all(
      ['kept', 'handle', 'read', 'permit', 'opted out'].map((key) => isFree(other, key)),
    );
    expect(free).toEqual([false, false, true, true, true]);
    expect(events).toEqual(['waiting', 'acquired']);
    return 'done';
  });
  expect([result, await isFree(other, 'kept'), await isFree(other, 'handle')]).toEqual(['done', true, true]);
  expect(events).toEqual(['waiting', 'acquired', 'released']);
});

it('lets later calls re-enter with no trip, and parallel ones take turns, also those that began together', async () => {
  const fleet = newFleet();
  const [app, other] = await fleet.trio();
  const blocker = await other.acquire('k');
  const room = new Room();
  const visit = (key, options?) => app.withLock(key, () => room.visit(() => sleep(2)), options);
  const transaction = app.deferRelease(async () => {
    await Promise.all([
      visit('k'),
      visit(['j', 'k']),
      visit('k', { fair: true }),
      visit('k', { mode: 'read' }),
    ]);
    await app.ping();
    app.wire.sent.length = 0;
    await visit('k', { wait: 0, reentrant: false });
    expect(app.wire.sent.filter(({ type }) => type === 'acquire')).toEqual([]);
  });
  await fleet.waiting('k', 4);
  await blocker.release();
  await transaction;
  expect(room.most).toBe(1);
  await fleet.free('k');
});

it('keeps transactions apart that run side by side inside one lock or one deferRelease', async () => {
  const app = await newFleet().replica();
  let stock = 100;
  const buy = () =>
    app.deferRelease(async () => {
      const seen = await app.withLock('k', () => stock);
      await sleep(2);
      stock = seen - 1;
    });
  await app.withLock('k', () => times(5, buy));
  await app.deferRelease(() => times(5, buy));
  expect(stock).toBe(90);
});

it('releases the locks of an inner transaction at its own end, and those of a savepoint with the outer one', async () => {
  const [app, other] = await newFleet().trio();
  const outer = app.openScope();
  await outer.run(() => app.withLock('outer', nothing));
  for (const joins of [false, true]) {
    const inner = app.openScope({ within: outer, joins });
    await inner.run(() => app.withLock(['outer', 'inner'], nothing, { wait: 0 }));
    await inner.end(true);
    expect([await isFree(other, 'outer'), await isFree(other, 'inner')]).toEqual([false, !joins]);
  }
  await outer.end(true);
  expect([await isFree(other, 'outer'), await isFree(other, 'inner')]).toEqual([true, true]);
});

it('outlasts a transaction that commits inside deferRelease', async () => {
  const [app, other] = await newFleet().trio();
  await app.deferRelease(async () => {
    const transaction = app.openScope();
    await transaction.run(() => app.withLock('k', nothing));
    await transaction.end(true);
    expect(await isFree(other, 'k')).toBe(false);
  });
});

it('makes detached work and reentrant: "wait" queue, also in a scope that is found rather than entered', async () => {
  const app = await newFleet().replica();
  const scope = app.openScope();
  app.ambientScope = () => scope;
  await app.withLock('k', nothing);
  await app.withLock('k', nothing, { wait: 0 });
  const calls = [
    app.detached(() => app.withLock('k', nothing)),
    app.withLock('k', nothing, { reentrant: 'wait' }),
  ];
  const watched = calls.map(watch);
  await sleep(30);
  expect(watched.map(({ outcome }) => outcome)).toEqual([undefined, undefined]);
  await scope.end(true);
  await Promise.all(calls);
});

it('reports a lock that was forced away before the commit, with the host and the result', async () => {
  const [app, other] = await newFleet().trio();
  app.wire.hints = false;
  const lost = { code: 'LOCK_LOST', forcedBy: hostname() };
  const call = app.deferRelease(async () => {
    await app.withLock('k', nothing);
    await app.currentScope().confirm();
    await other.registry.forceRelease('k');
    await expect(app.currentScope().confirm()).rejects.toMatchObject(lost);
    return 'written';
  });
  await expect(call).rejects.toMatchObject({ ...lost, result: 'written' });
});

it('applies minHold after a commit, and not after a rollback', async () => {
  const [app, other] = await newFleet().trio();
  const submit = (key) => app.withLock(key, nothing, { minHold: '1 min' });
  await app.deferRelease(() => submit('committed'));
  await expect(
    app.deferRelease(() => submit('undone').then(() => Promise.reject(new Error('no')))),
  ).rejects.toThrow('no');
  expect([await isFree(other, 'committed'), await isFree(other, 'undone')]).toEqual([false, true]);
});

it('lets a transaction that holds a lock take more while the app closes', async () => {
  const app = await newFleet().replica({ shutdownTimeout: '10s' });
  const closing = deferred();
  const transaction = app.deferRelease(async () => {
    await app.withLock('first', nothing);
    await closing.promise;
    return app.withLock('second', () => 'finished');
  });
  await until(() => app.registry.inspect('first'));
  const closed = app.close();
  closing.resolve();
  await expect(transaction).resolves.toBe('finished');
  await closed;
});

it.each([true, false])(
  'keeps a parallel call out of a running one whose nested call the scope has kept (keepUntilCommit: %s)',
  async (keepUntilCommit) => {
    const app = await newFleet().replica();
    const room = new Room();
    const savepoint = () => app.deferRelease(() => app.withLock(['k', 'other'], nothing));
    await app.deferRelease(() =>
      Promise.all([
        app.withLock('k', () => room.visit(() => savepoint().then(() => sleep(10))), { keepUntilCommit }),
        app.withLock('k', () => room.visit(() => sleep(1))),
      ]),
    );
    expect(room.most).toBe(1);
  },
);

it('leaves no RunOnce mark for a body that ends after its transaction has rolled back', async () => {
  const app = await newFleet().replica();
  const [started, finish] = [deferred(), deferred()];
  let slow;
  const transaction = app.deferRelease(async () => {
    slow = app.runOnce('k', () => (started.resolve(), finish.promise));
    await started.promise;
    throw new Error('rolled back');
  });
  await expect(transaction).rejects.toThrow('rolled back');
  finish.resolve();
  await slow;
  await expect(app.runOnce('k', () => 'retried')).resolves.toBe('retried');
});

it('allows any number of scopes that each start the next', async () => {
  const app = await newFleet().replica();
  const done = deferred();
  const step = (left) =>
    app.deferRelease(async () => {
      await null;
      if (left === 0) done.resolve();
      else step(left - 1).catch(done.resolve);
    });
  await step(20_000);
  await expect(done.promise).resolves.toBeUndefined();
});
