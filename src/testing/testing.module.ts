import { Module } from '@nestjs/common';
import { MemoryLockStore } from '../../lib/stores/memory/memory-lock-store.js';
import { DistributedLockModule } from '../distributed-lock.module.js';

/** Real locks in memory, for `Test.createTestingModule({ imports: [DistributedLockTestingModule] })`. */
@Module({
  // A factory, so that each test's module gets a store of its own.
  imports: [DistributedLockModule.forRootAsync({ useFactory: () => ({ store: new MemoryLockStore() }) })],
})
export class DistributedLockTestingModule {}
