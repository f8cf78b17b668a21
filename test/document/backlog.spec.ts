import fc from 'fast-check';
import { Backlog, type DocumentBatch, type Operation } from 'nestjs-distributed-lock/core';
import { STORE_TIMEOUT } from '../../lib/stores/protocol.js';
import { blockEventLoop, sleep } from '../support/wait.js';

const revoke = (key: string, id: string): Operation => ({ type: 'revoke', key, id });
const send = (backlog: Backlog, operation: Operation) =>
  new Promise((resolve) => backlog.execute([operation], (_, outcome) => resolve(outcome)));
const succeed = (batch: DocumentBatch) => batch.settle(batch.operations.map(() => true));

describe('Backlog', () => {
  it('applies the operations on a key once each and in order, however batches are retried', () =>
    fc.assert(
      fc.asyncProperty(
        fc.array(fc.constantFrom('a', 'b', 'c'), { minLength: 1, maxLength: 20 }),
        fc.array(fc.option(fc.nat(2)), { maxLength: 10 }),
        async (keys, retryDelays) => {
          const applied: Operation[] = [];
          const work = async (batches: DocumentBatch[]) => {
            await sleep(0);
            for (const batch of batches) {
              const delay = retryDelays.shift() ?? null;
              if (delay === null) applied.push(...batch.operations);
              if (delay === null) succeed(batch);
              else batch.retry(delay);
            }
          };
          const backlog = new Backlog(work, { documents: 2, concurrency: 2 });
          const operations = keys.map((key, index) => revoke(key, `c.${index}`));
          const answers = [];
          for (const operation of operations) {
            answers.push(send(backlog, operation));
            await sleep(0);
          }
          expect(await Promise.all(answers)).toEqual(keys.map(() => true));
          const byKey = (list: Operation[]) => list.toSorted((a, b) => a.key.localeCompare(b.key));
          expect(byKey(applied)).toEqual(byKey(operations));
        },
      ),
      { seed: 1, numRuns: 25 },
    ));

  it.each([
    ['keeps work that waited for a blocked event loop', blockEventLoop, true],
    [
      'drops work that waited for a slow store',
      sleep,
      expect.objectContaining({ message: expect.stringContaining('too slow') }),
    ],
  ])('%s', async (_, pause, outcome) => {
    const work = async ([batch]: DocumentBatch[]) => {
      await sleep(0);
      if (batch.key === 'first') await pause(STORE_TIMEOUT * (pause === sleep ? 1.5 : 1.1));
      succeed(batch);
    };
    const backlog = new Backlog(work, { documents: 1, concurrency: 1 });
    const answers = await Promise.all(['first', 'second'].map((key) => send(backlog, revoke(key, 'c.1'))));
    expect(answers).toEqual([true, outcome]);
  });
});
