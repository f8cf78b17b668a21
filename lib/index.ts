export type { Duration } from './duration.js';
export type { EngineOptions } from './engine-options.js';
export { LockEngine } from './engine/engine.js';
export type { Registry } from './engine/registry.js';
export {
  LockBusyError,
  LockDeadlockError,
  LockDuplicateError,
  LockError,
  type LockErrorCode,
  LockKeyError,
  LockLostError,
  LockUnavailableError,
  LockUsageError,
  type LossReason,
  type UnavailableReason,
} from './errors.js';
export type {
  CallFacts,
  EventBus,
  GrantFacts,
  ListenOptions,
  LockEvent,
  LockListener,
  SkipReason,
  TickFacts,
} from './events.js';
export type { JobRun } from './jobs/host.js';
export type { JobOptions } from './jobs/job-options.js';
export { type JobRecord, listJobs } from './jobs/job-records.js';
export { pauseJob, resumeJob } from './jobs/pauses.js';
export type { JobInfo, JobWithoutRun } from './jobs/scheduler.js';
export type { LockKey } from './keys.js';
export type { HandOffOptions, Lock, LockedFunction, LockHolder, LockInfo, LockMode } from './lock.js';
export type {
  RedisClusterOptions,
  RedisConnectionOptions,
  RedisCredentials,
  RedisCredentialsProvider,
  RedisSource,
} from './settings/redis.js';
export { Backlog, type BacklogLimits, type DocumentBatch } from './stores/document/backlog.js';
export {
  applyToDocument,
  type DocumentKind,
  kindOf,
  type Outcome,
  type StoredDocument,
} from './stores/document/document.js';
export { MemoryLockStore } from './stores/memory/memory-lock-store.js';
export type {
  Acquire,
  Advance,
  Inspect,
  LockOperation,
  Operation,
  Release,
  Renew,
  Replies,
  Reply,
  Revoke,
  StoredHolder,
  StoredRecord,
} from './stores/operations.js';
export { clientOf } from './stores/protocol.js';
export { RedisLockStore } from './stores/redis/redis-lock-store.js';
export type { RedisLockStoreOptions } from './stores/redis/redis-lock-store.js';
export { RedissonLockStore, type RedissonLockStoreOptions } from './stores/redisson/redisson-lock-store.js';
export { RedlockStore } from './stores/redlock/redlock-store.js';
export { deliverHint, encodeHint, type Hint, parseHint } from './stores/rules/hint.js';
export { watchForSilence } from './stores/silence.js';
export {
  type Answer,
  type LockStore,
  type StoreConnection,
  type StoreContext,
  StoreError,
  type StoreListener,
} from './stores/store.js';
export type { Clock, Timer } from './support/clock.js';
export type { DuplicateAction, LockOptions, ResumeOptions, RunOnceOptions } from './terms.js';
