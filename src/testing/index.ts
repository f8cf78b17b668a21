export { DistributedLockTestingModule } from './testing.module.js';
export { type ContractTest, lockStoreContract } from '../../lib/testing/store-contract.js';
