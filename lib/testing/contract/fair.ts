import assert from 'node:assert/strict';
import { times } from '../fleet.js';
import { BUSY, type Cases, takes } from './case.js';

const FAIR = { fair: true, wait: '50s' };

export const fair: Cases = {
  async 'lets 500 waiters in by arrival, though some time out and some die'(fleet) {
    const [a, b, doomed] = await fleet.trio();
    const lock = await a.acquire('k');
    const [expected, entered]: [number[], number[]] = [[], []];
    const calls: Promise<unknown>[] = [];
    for (let group = 0; group < 50; group++) {
      const replica = [a, b, doomed, b, a][group % 5] ?? a;
      for (let index = group * 10; index < (group + 1) * 10; index++) {
        const impatient = index % 7 === 0;
        const call = replica.withLock(
          'k',
          () => entered.push(index),
          impatient ? { ...FAIR, wait: 50 } : FAIR,
        );
        if (replica === doomed) call.catch(() => undefined);
        else if (impatient) calls.push(assert.rejects(call, BUSY));
        else expected.push(index);
        if (replica !== doomed && !impatient) calls.push(call);
      }
      // Answered after the acquires before it, so they have arrived.
      await replica.registry.inspect('k');
    }
    await fleet.waiting('k', 500 - Math.ceil(500 / 7));
    await doomed.wire.crash();
    await lock.release();
    await Promise.all(calls);
    assert.deepEqual(entered, expected);
  },

  async 'drops any number of dead waiters within 2 s'(fleet) {
    const [a, b, doomed] = await fleet.trio();
    const lock = await a.acquire('k');
    times(500, () => doomed.acquire('k', FAIR)).catch(() => undefined);
    await fleet.waiting('k', 500);
    const waiter = b.acquire('k', FAIR);
    await Promise.all([doomed.wire.crash(), lock.release()]);
    await takes(0, 2000, () => waiter);
  },
};
