import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { times } from '../fleet.js';
import { until } from '../wait.js';
import type { Cases } from './case.js';

const DUPLICATE = { code: 'LOCK_DUPLICATE' };

export const runOnce: Cases = {
  async 'runs one of many calls, and lets the duplicates wait for it'(fleet) {
    const [a, b] = await fleet.trio();
    let finished = 0;
    const body = async (): Promise<string> => `run ${await sleep(50).then(() => ++finished)}`;
    const results = await times(6, (index) =>
      (index % 2 ? a : b).runOnce('k', body, { onDuplicate: () => `after ${finished}` }),
    );
    assert.deepEqual(results.sort(), [...Array<string>(5).fill('after 1'), 'run 1']);
    await assert.rejects(b.runOnce('k', body), DUPLICATE);
    assert.equal(await b.runOnce('k', body, { onDuplicate: 'skip' }), undefined);
    assert.equal(await b.withLock('k', () => 'an ordinary call'), 'an ordinary call');
  },

  async 'runs the next call when the first one throws'(fleet) {
    const [a, b] = await fleet.trio();
    let second: Promise<string> | undefined;
    const first = a.runOnce('k', async () => {
      second = b.runOnce('k', () => 'paid');
      await fleet.waiting('k', 1);
      throw new Error('declined');
    });
    await assert.rejects(first, /declined/);
    assert.equal(await second, 'paid');
  },

  async 'forgets a success after remember'(fleet) {
    const [a, b] = await fleet.trio();
    await a.runOnce('k', () => 'first', { remember: 300 });
    assert.equal(await until(() => b.runOnce('k', () => 'again', { onDuplicate: 'skip' })), 'again');
  },

  async 'records a success although the first write of its mark fails'(fleet) {
    const [a, b] = await fleet.trio();
    await a.runOnce('k', () => a.wire.once('advance', 'fail'));
    await assert.rejects(
      b.runOnce('k', () => undefined),
      DUPLICATE,
    );
  },

  async 'counts a success only when the deferRelease around it succeeds'(fleet) {
    const [a, b] = await fleet.trio();
    const pay = async (): Promise<void> => {
      assert.equal(await a.runOnce('k', () => 'ran'), 'ran');
      await assert.rejects(
        a.runOnce('k', () => undefined),
        DUPLICATE,
      );
    };
    await assert.rejects(
      a.deferRelease(() => pay().then(() => Promise.reject(new Error('rolled back')))),
      /rolled back/,
    );
    await a.deferRelease(pay);
    await assert.rejects(
      b.runOnce('k', () => undefined),
      DUPLICATE,
    );
  },
};
