import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Room } from '../fleet.js';
import { assertRising, BUSY, type Cases } from './case.js';

export const multiKey: Cases = {
  async 'does not deadlock on keys named in opposite orders, and its token rises on each key'(fleet) {
    const [a, b, c] = await fleet.trio({ wait: '25s' });
    const tokens: Record<string, number[]> = { x: [], y: [] };
    const rooms: Record<string, Room> = { x: new Room(), y: new Room() };
    const loops = [
      [a, 'x', 'y'],
      [b, 'y', 'x'],
      [a, 'y', 'x'],
      [c, 'x'],
      [c, 'y'],
    ] as const;
    await Promise.all(
      loops.map(async ([replica, ...keys]) => {
        for (let round = 0; round < 12; round++) {
          await replica.withLock(keys, ({ token }) => {
            for (const key of keys) tokens[key]?.push(token);
            return Promise.all(keys.map(async (key) => rooms[key]?.visit(() => sleep(round % 3 ? 1 : 12))));
          });
        }
      }),
    );
    for (const room of Object.values(rooms)) assert.equal(room.most, 1);
    for (const each of Object.values(tokens)) assertRising(each);
  },

  async 'holds nothing after timing out or being cancelled half way'(fleet) {
    const [a, b, c] = await fleet.trio();
    await a.acquire('m');
    await assert.rejects(b.acquire(['a', 'm', 'z'], { wait: 0 }), BUSY);
    await assert.rejects(b.acquire(['a', 'm', 'z'], { wait: 300 }), BUSY);
    await c.withLock(['a', 'z'], () => undefined, { wait: 0 });
    await fleet.waiting('m', 0);

    const controller = new AbortController();
    const cancelled = b.acquire(['z', 'm', 'a'], { signal: controller.signal });
    await fleet.waiting('m', 1);
    controller.abort(new Error('cancelled'));
    await assert.rejects(cancelled, /cancelled/);
    await c.withLock(['a', 'z'], () => undefined, { wait: 0 });
  },

  async 're-enters the key that the chain holds, under a token that is valid for all'(fleet) {
    const [a, b] = await fleet.trio();
    const tokens: number[] = [];
    await a.withLock('x', async (outer) => {
      tokens.push(await b.withLock('y', ({ token }) => token));
      await a.withLock(
        ['x', 'y', 'x'],
        ({ token, keys }) => {
          assert.deepEqual(keys, ['x', 'y']);
          tokens.push(token);
        },
        { wait: 0 },
      );
      assert.equal(outer.token, tokens[1]);
      assert.equal(await b.tryAcquire('x'), null);
    });
    tokens.push(await b.withLock('x', ({ token }) => token));
    assertRising(tokens);
  },

  async 'takes a hundred free keys without asking twice, and no keys without asking'(fleet) {
    const [a, b] = await fleet.trio();
    assert.deepEqual(await a.withLock([], ({ keys }) => keys), []);
    assert.equal(a.wire.sent.length, 0);
    const lock = await a.acquire(Array.from({ length: 100 }, (_, index) => `k${index}`));
    assert.equal(a.wire.sent.filter(({ type }) => type === 'acquire').length, 100);
    assert.equal(await b.tryAcquire('k57'), null);
    await lock.release();
    assert.ok(await b.tryAcquire(lock.keys));
  },
};
