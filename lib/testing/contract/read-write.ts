import assert from 'node:assert/strict';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { Room, times } from '../fleet.js';
import { deferred, until } from '../wait.js';
import { type Cases, DEADLOCK, LEASE, takes } from './case.js';

const READ = { mode: 'read' } as const;

export const readWrite: Cases = {
  async 'lets 20 waiting readers in together when the writer leaves'(fleet) {
    const [a, b] = await fleet.trio();
    const room = new Room();
    const writer = await a.acquire('k');
    const readers = times(20, (index) =>
      (index % 2 ? a : b).withLock('k', () => room.visit(() => until(() => room.most === 20)), READ),
    );
    await fleet.waiting('k', 20);
    assert.equal(room.most, 0);
    await writer.release();
    await readers;
    assert.equal(room.most, 20);
  },

  async 'lets a writer past endless overlapping readers, alone'(fleet) {
    const [a, b, c] = await fleet.trio();
    const room = new Room();
    let done = false;
    const readers = times(6, async (index) => {
      // The first ones wait for each other, so that they overlap however slow the store is.
      const read = (): Promise<void> => until(() => room.most > 3).then(() => sleep(10 + 3 * index));
      while (!done) await (index % 2 ? a : b).withLock('k', () => room.visit(read), READ);
    });
    await until(() => room.most > 3);
    for (const replica of [c, a]) {
      await replica.withLock(
        'k',
        async () => {
          assert.equal(room.inside, 0);
          await sleep(30);
          assert.equal(room.inside, 0);
        },
        { wait: '3s' },
      );
    }
    done = true;
    await readers;
  },

  async 'keeps busy readers and writers apart, and is free once their last call has resolved'(fleet) {
    const [a, b, c] = await fleet.trio();
    const room = new Room();
    let writing = false;
    const visit = async (writes: boolean): Promise<void> => {
      assert.ok(!writing && (!writes || room.inside === 1));
      writing = writes;
      await setImmediate();
      writing = false;
    };
    await times(16, async (worker) => {
      for (let call = 0; call < 20; call++) {
        const writes = (call + worker) % 10 === 0;
        const body = (): Promise<void> => room.visit(() => visit(writes));
        await (worker % 2 ? a : b).withLock('k', body, writes ? {} : READ);
      }
    });
    assert.ok(room.most > 1);
    assert.ok(await c.tryAcquire('k'));
  },

  async 'queues a new reader behind a waiting writer, but lets a reader re-enter'(fleet) {
    const [a, b, c] = await fleet.trio();
    const reader = await a.acquire('k', READ);
    const writer = b.acquire('k');
    await fleet.waiting('k', 1);
    for (const replica of [a, c]) assert.equal(await replica.tryAcquire('k', READ), null);
    assert.equal(await reader.run(() => a.withLock('k', () => 'entered', { ...READ, wait: 0 })), 'entered');
    await reader.release();
    assert.equal((await writer).held, true);
  },

  async 'downgrades when a writer lets the write go before the read inside it'(fleet) {
    const [a, b] = await fleet.trio({ lease: LEASE });
    const write = await a.acquire('k');
    const read = await write.run(() => a.acquire('k', READ));
    assert.equal(await b.tryAcquire('k', READ), null);
    await write.release();
    await b.withLock('k', () => undefined, READ);
    await sleep(2 * LEASE);
    assert.equal(await b.tryAcquire('k'), null);
    assert.equal((await b.registry.inspect('k'))?.mode, 'read');
    await read.release();
    assert.ok(await b.tryAcquire('k'));
  },

  async 'lets readers of other processes join one that got the lock from a local writer'(fleet) {
    const [a, b] = await fleet.trio();
    const finish = deferred();
    const calls = [a.withLock('k', () => undefined), a.withLock('k', () => finish.promise, READ)];
    await calls[0];
    assert.equal(await b.withLock('k', () => 'shared', { ...READ, wait: '3s' }), 'shared');
    finish.resolve();
    await calls[1];
  },

  async 'refuses an upgrade at once'(fleet) {
    const a = await fleet.replica();
    await a.withLock('k', () => takes(0, 1000, () => assert.rejects(a.acquire('k'), DEADLOCK)), READ);
  },

  async 'gives each reader its own expiry'(fleet) {
    const [a, b, c] = await fleet.trio();
    const live = await a.acquire('k', { ...READ, lease: 2 * LEASE });
    await b.acquire('k', { ...READ, lease: LEASE });
    await b.wire.crash();
    await until(async () => (await c.registry.inspect('k'))?.holders.length === 1, 2 * LEASE);
    assert.equal(await c.tryAcquire('k'), null);
    await live.release();
    assert.ok(await c.tryAcquire('k'));
  },
};
