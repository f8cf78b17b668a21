import assert from 'node:assert/strict';
import { DEFAULT_TERMS, type LockOptions, modeOf, resolveTerms } from '../terms.js';
import type { LockStore } from '../stores/store.js';
import type { Cases } from './contract/case.js';
import { exclusion } from './contract/exclusion.js';
import { fair } from './contract/fair.js';
import { handOff } from './contract/hand-off.js';
import { holding } from './contract/holding.js';
import { multiKey } from './contract/multi-key.js';
import { readWrite } from './contract/read-write.js';
import { reentry } from './contract/reentry.js';
import { runOnce } from './contract/run-once.js';
import { semaphore } from './contract/semaphore.js';
import { Fleet } from './fleet.js';

/** One test of the contract. `run` rejects if the store breaks it. */
export interface ContractTest {
  name: string;
  run: () => Promise<void>;
}

const GROUPS: [name: string, cases: Cases, needs: LockOptions][] = [
  ['exclusion', exclusion, {}],
  ['holding', holding, {}],
  ['re-entry', reentry, {}],
  ['multi-key', multiKey, {}],
  ['run once', runOnce, {}],
  ['hand-off', handOff, {}],
  ['read/write', readWrite, { mode: 'read' }],
  ['fair', fair, { fair: true }],
  ['semaphore', semaphore, { permits: 2 }],
];

/**
 * The tests that every lock store must pass, for any test runner. Allow each a minute. Where the store says
 * that it does not support a mode, that mode's tests check that it is refused.
 *
 * @example
 * for (const { name, run } of lockStoreContract(() => new MyStore(url))) it(name, run, 60_000);
 */
export function lockStoreContract(createStore: () => LockStore | Promise<LockStore>): ContractTest[] {
  return GROUPS.flatMap(([group, cases, needs]) =>
    Object.entries(cases).map(([name, test]) => ({
      name: `${group}: ${name}`,
      run: async () => {
        const fleet = new Fleet(await createStore());
        const { permits, fair } = resolveTerms(DEFAULT_TERMS, needs);
        try {
          const wanted = { mode: modeOf(permits), fair, handOff: cases === handOff };
          if (!fleet.store.whyUnsupported?.(wanted)) return await test(fleet);
          const taken = (await fleet.replica()).acquire('k', needs);
          const used = taken.then((lock) => (wanted.handOff ? lock.handOff({ ttl: 1000 }) : undefined));
          await assert.rejects(used, { code: 'LOCK_USAGE' });
        } finally {
          await fleet.close();
        }
      },
    })),
  );
}
