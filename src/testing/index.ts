export { LOCK_OPTIONS } from '../constants.js';
export { bindLocks } from './bind-locks.js';
export { DistributedLockTestingModule } from './testing.module.js';
export { type ContractTest, lockStoreContract } from '../../lib/testing/store-contract.js';
