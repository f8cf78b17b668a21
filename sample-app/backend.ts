import { type DistributedLockOptions, MemoryLockStore } from 'nestjs-distributed-lock';
import type { Database } from './database/database.js';
import { MemoryDatabase } from './database/memory.database.js';
import { RedisDatabase } from './database/redis.database.js';

/** Where the shop keeps its data and its locks. Replicas of one shop share both. */
export interface Backend {
  readonly locks: DistributedLockOptions;
  openDatabase(): Database;
}

/** Every key that the shop writes starts with `prefix`. */
export function redisBackend(url: string, prefix: string): Backend {
  return {
    locks: { redis: url, prefix: `${prefix}lock:` },
    openDatabase: () => new RedisDatabase(url, `${prefix}data:`),
  };
}

/** Shared only by the apps of this process that are given the same backend. */
export function memoryBackend(): Backend {
  const database = new MemoryDatabase();
  return { locks: { store: new MemoryLockStore() }, openDatabase: () => database };
}
