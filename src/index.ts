export * from '../lib/index.js';
export type {
  Alternative,
  Fallback,
  FallbackResult,
  LockableMethod,
  LockDecorator,
  LockedOptions,
  RunOnceDecoratorOptions,
  SemaphoreOptions,
} from './decorators/lock-options.js';
export { Locked, ReadLock, RunOnce, Semaphore, WriteLock } from './decorators/lock.decorators.js';
export type { DistributedLockOptions } from './distributed-lock.module-definition.js';
export { DistributedLockModule } from './distributed-lock.module.js';
export type { KeyFunction, KeySpec, KeyValue } from './keys/key-resolver.js';
export { LockService } from './lock.service.js';
export * from './scheduling/index.js';
