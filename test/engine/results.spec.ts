import fc from 'fast-check';
import { readTicket, writeTicket } from '../../lib/engine/calls/ticket.js';
import { blockEventLoop } from '../support/wait.js';
import { useFleets } from './support.js';

const newFleet = useFleets();
const USAGE = { code: 'LOCK_USAGE' };
const SEED = { seed: Number(process.env.SEED ?? 1) };

it('settles a call whose body returns a proxy that refuses to be looked at', async () => {
  const [app, other] = await newFleet().trio();
  const has = () => {
    throw new Error('no peeking');
  };
  const proxy = new Proxy({}, { has });
  expect((await app.withLock('k', () => proxy)) === proxy).toBe(true);
  expect(await other.tryAcquire('k')).not.toBeNull();
});

describe('runOnce', () => {
  it('resolves after three round trips', async () => {
    const app = await newFleet().replica();
    const batches = [];
    const { push } = app.wire.sent;
    app.wire.sent.push = (...operations) => {
      batches.push(operations.map(({ type }) => type).sort());
      return push.apply(app.wire.sent, operations);
    };
    await app.runOnce('k', () => undefined);
    expect(batches).toEqual([['acquire'], ['advance'], ['advance', 'renew']]);
  });

  it('rejects with the result when the mark cannot be written', async () => {
    const app = await newFleet().replica({ lease: 400 });
    const call = app.runOnce('k', () => {
      app.wire.fault = ({ type }) => (type === 'advance' ? 'fail' : undefined);
      return 'paid';
    });
    await expect(call).rejects.toMatchObject({ code: 'LOCK_LOST', reason: 'unrecorded', result: 'paid' });
  });

  it("does not take a nested duplicate for the call's own", async () => {
    const app = await newFleet().replica();
    await app.runOnce('inner', () => undefined);
    const call = app.runOnce('outer', () => app.runOnce('inner', () => undefined), { onDuplicate: 'skip' });
    await expect(call).rejects.toMatchObject({ code: 'LOCK_DUPLICATE', keys: ['inner'] });
  });

  it.each([
    [{ mode: 'read' }],
    [{ permits: 2 }],
    [{ remember: 0 }],
    [{ onDuplicate: 'run' }],
    [{ remembr: 1 }],
  ])('refuses %j', async (options) => {
    const app = await newFleet().replica();
    await expect(app.runOnce('k', () => undefined, options)).rejects.toMatchObject(USAGE);
  });
});

describe('handOff', () => {
  const ttl = '1 min';

  it('refuses a lock that others share, and leaves it held', async () => {
    const app = await newFleet().replica();
    const [read, outer] = [await app.acquire('read', { mode: 'read' }), await app.acquire('k')];
    const inner = await outer.run(() => app.acquire('k'));
    for (const lock of [read, outer, inner]) {
      await expect(lock.handOff({ ttl })).rejects.toMatchObject(USAGE);
      expect(lock.held).toBe(true);
    }
    await expect(app.deferRelease(async () => (await app.acquire('kept')).handOff({ ttl }))).rejects.toThrow(
      /keepUntilCommit/,
    );
  });

  it('gives no ticket for an expired lock that its abort listener releases', async () => {
    const lock = await (await newFleet().replica()).acquire('k', { lease: 100 });
    lock.signal.addEventListener('abort', () => void lock.release());
    blockEventLoop(120);
    await expect(lock.handOff({ ttl })).rejects.toMatchObject({ code: 'LOCK_LOST' });
  });

  it('works inside withLock, and keeps a local waiter out', async () => {
    const app = await newFleet().replica();
    const [ticket, waiter] = await Promise.all([
      app.withLock('k', (lock) => lock.handOff({ ttl })),
      app.tryAcquire('k', { wait: 100 }),
    ]);
    expect(waiter).toBeNull();
    expect((await app.resume(` ${ticket}\n`)).held).toBe(true);
  });

  it('frees the key when the store took the hand-off but never said so', async () => {
    const fleet = newFleet();
    const app = await fleet.replica();
    const lock = await app.acquire('k');
    app.wire.fault = ({ type }) => (type === 'release' ? 'lose-reply' : undefined);
    await expect(lock.handOff({ ttl })).rejects.toMatchObject({ code: 'LOCK_UNAVAILABLE' });
    await fleet.free('k');
  });

  it('reads back any ticket that it wrote, and no part of one', () => {
    const keys = fc.uniqueArray(fc.string({ unit: 'grapheme', minLength: 1 }), {
      minLength: 1,
      maxLength: 5,
    });
    fc.assert(
      fc.property(keys, fc.integer({ min: 1, max: 1000 }), fc.nat(), (names, permits, cut) => {
        const ticket = {
          permits,
          grants: new Map(names.sort().map((key, index) => [key, `client.${index}`])),
        };
        const text = writeTicket(ticket);
        expect(readTicket(text)).toEqual(ticket);
        expect(() => readTicket(text.slice(0, cut % text.length))).toThrow(/not a lock ticket/);
      }),
      SEED,
    );
  });

  it.each([[undefined], [42], ['{}'], [writeTicket({ permits: 1, grants: new Map([['k', 'a" b.1']]) })]])(
    'says that %j is no ticket',
    async (text) => {
      await expect((await newFleet().replica()).resume(text)).rejects.toThrow(/not a lock ticket/);
    },
  );
});
