import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Room, times } from '../fleet.js';
import { until } from '../wait.js';
import { type Cases, DEADLOCK, LEASE, takes } from './case.js';

export const semaphore: Cases = {
  async 'uses every permit and no more'(fleet) {
    const [a, b] = await fleet.trio({ wait: '25s' });
    const room = new Room();
    const work = (index: number) => () =>
      room.visit(async () => {
        await until(() => room.most >= 4);
        if (index % 3 === 0) await sleep(8);
      });
    await times(60, (index) => (index % 2 ? a : b).withLock('k', work(index), { permits: 4 }));
    assert.equal(room.most, 4);
    await fleet.free('k');
    assert.equal((await times(6, () => a.tryAcquire('k', { permits: 4 }))).filter(Boolean).length, 4);
  },

  async 'returns the permit of a dead holder after its lease'(fleet) {
    const [a, b, c] = await fleet.trio({ lease: LEASE });
    const [live] = await Promise.all([a, b].map((replica) => replica.acquire('k', { permits: 2 })));
    await b.wire.crash();
    await takes(LEASE / 3, LEASE + 500, () => c.acquire('k', { permits: 2 }));
    assert.equal(live?.held, true);
  },

  async 'applies the smallest number when callers disagree on permits'(fleet) {
    const [a, b] = await fleet.trio();
    const strict = await a.acquire('k', { permits: 2 });
    assert.ok(await b.tryAcquire('k', { permits: 5 }));
    assert.equal(await b.tryAcquire('k', { permits: 5 }), null);
    await strict.release();
    assert.ok(await b.tryAcquire('k', { permits: 5 }));
    assert.equal(await a.tryAcquire('k', { permits: 2 }), null);
    assert.equal(await a.tryAcquire('k'), null);
    assert.ok(await b.tryAcquire('k', { permits: 5 }));
  },

  async 're-enters on the same permit, but not as an exclusive lock'(fleet) {
    const a = await fleet.replica();
    await a.withLock(
      'k',
      async () => {
        const holders = await a.withLock('k', async () => (await a.registry.inspect('k'))?.holders, {
          permits: 2,
        });
        assert.equal(holders?.length, 1);
        await assert.rejects(a.acquire('k'), DEADLOCK);
      },
      { permits: 2 },
    );
  },
};
