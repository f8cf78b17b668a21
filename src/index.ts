export * from '../lib/index.js';
export {
  type Fallback,
  type LockDecorator,
  Locked,
  type LockedOptions,
  ReadLock,
  Semaphore,
  type SemaphoreOptions,
  WriteLock,
} from './decorators/lock.decorators.js';
export type { DistributedLockOptions } from './distributed-lock.module-definition.js';
export { DistributedLockModule } from './distributed-lock.module.js';
export type { KeyFunction, KeySpec } from './keys/key-resolver.js';
export { LockService } from './lock.service.js';
export * from './scheduling/index.js';
