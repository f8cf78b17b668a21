import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Lock } from '../../lock.js';
import { times } from '../fleet.js';
import { assertRising, type Cases, LEASE, LOST } from './case.js';

const LONG = { ttl: '1 min' };

export const handOff: Cases = {
  async 'keeps the key past its lease with no process, and passes it on under a larger token'(fleet) {
    const [a, b, c] = await fleet.trio({ lease: LEASE });
    const first = await a.acquire('k');
    const ticket = await first.handOff(LONG);
    assert.equal(first.held, false);
    await a.close();
    const waiter = c.acquire('k');
    await sleep(1.2 * LEASE);
    assert.deepEqual(
      (await b.registry.inspect('k'))?.holders.map(({ handedOff }) => handedOff),
      [true],
    );

    const second = await b.resume(ticket);
    const third = await b.resume(await second.handOff(LONG));
    assert.deepEqual(
      (await b.registry.inspect('k'))?.holders.map(({ handedOff }) => handedOff),
      [false],
    );
    await third.release();
    assertRising([first, second, third, await waiter].map(({ token }) => token));
  },

  async 'gives several keys to exactly one of those who have the ticket'(fleet) {
    const [a, b, c] = await fleet.trio();
    const ticket = await (await a.acquire(['x', 'y', 'z'])).handOff(LONG);
    const outcomes = await times(6, (index) =>
      (index % 2 ? b : c).resume(ticket).catch(({ code }: { code: string }) => code),
    );
    const [lock, ...more] = outcomes.filter((each): each is Lock => typeof each !== 'string');
    assert.deepEqual([lock?.keys, more], [['x', 'y', 'z'], []]);
    assert.equal(outcomes.filter((each) => each === LOST.code).length, 5);
    await lock?.release();
    await assert.rejects(a.resume(ticket), LOST);
    assert.ok(await a.tryAcquire(['x', 'y', 'z']));
  },

  async 'refuses a ticket that has expired or was revoked'(fleet) {
    const [a, b] = await fleet.trio();
    const expiring = await (await a.acquire('brief')).handOff({ ttl: 200 });
    await (await b.acquire('brief')).release();
    await assert.rejects(b.resume(expiring), LOST);

    const revoked = await (await a.acquire('k')).handOff(LONG);
    assert.equal(await b.registry.forceRelease('k'), true);
    await assert.rejects(b.resume(revoked), LOST);
    assert.ok(await b.tryAcquire('k'));
  },

  async 'hands off and resumes a permit although replies are lost'(fleet) {
    const [a, b, c] = await fleet.trio();
    const permit = await a.acquire('k', { permits: 2 });
    a.wire.once('release', 'lose-reply');
    const ticket = await permit.handOff(LONG);
    b.wire.once('acquire', 'lose-reply');
    assert.equal((await b.resume(ticket)).held, true);
    assert.ok(await c.tryAcquire('k', { permits: 2 }));
    assert.equal(await c.tryAcquire('k', { permits: 2 }), null);
  },

  async 'gives no ticket, and frees every key, when one of them was lost'(fleet) {
    const [a, b] = await fleet.trio();
    const lock = await a.acquire(['x', 'y']);
    a.wire.hints = false;
    await b.registry.forceRelease('y');
    await assert.rejects(lock.handOff(LONG), LOST);
    await fleet.free('x');
  },
};
