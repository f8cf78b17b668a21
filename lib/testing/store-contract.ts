import assert from 'node:assert/strict';
import { DEFAULT_TERMS, type LockOptions, modeOf, resolveTerms } from '../terms.js';
import type { LockStore } from '../stores/store.js';
import type { Cases } from './contract/case.js';
import { exclusion } from './contract/exclusion.js';
import { fair } from './contract/fair.js';
import { holding } from './contract/holding.js';
import { multiKey } from './contract/multi-key.js';
import { readWrite } from './contract/read-write.js';
import { reentry } from './contract/reentry.js';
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
          if (!fleet.store.whyUnsupported?.({ mode: modeOf(permits), fair })) await test(fleet);
          else await assert.rejects((await fleet.replica()).acquire('k', needs), { code: 'LOCK_USAGE' });
        } finally {
          await fleet.close();
        }
      },
    })),
  );
}
