import { type Duration, parseDuration } from './duration.js';
import { LockUsageError } from './errors.js';
import { checkOptionNames } from './option-checks.js';
import { RedisLockStore } from './stores/redis/redis-lock-store.js';
import type { RedisSource } from './stores/redis/source.js';
import type { LockStore } from './stores/store.js';
import { DEFAULT_TERMS, resolveTerms, type Terms } from './terms.js';

/** Where locks live, and the defaults of every call. Give either `redis` or `store`. */
export interface EngineOptions {
  /** A URL, ioredis options, or the app's own client. Short for `store: new RedisLockStore(redis)`. */
  redis?: RedisSource | undefined;
  /** Any lock store, such as `new MemoryLockStore()`. */
  store?: LockStore | undefined;
  /** Everything kept in the store is named under it. Default: `'lock:'`. */
  prefix?: string | undefined;
  /** How long a dead holder blocks others. A live one renews every third of it. Default: 30 s. */
  lease?: Duration | undefined;
  /** The longest wait for a lock. `0` asks once, `Infinity` never gives up. Default: 10 s. */
  wait?: Duration | undefined;
  /** How long closing waits for running holders. Default: 10 s. */
  shutdownTimeout?: Duration | undefined;
  /** A hold this long is reported as `held-too-long`. Default: 1 min. */
  longHold?: Duration | undefined;
}

export interface EngineSettings {
  readonly store: LockStore;
  readonly prefix: string;
  readonly defaults: Terms;
  readonly shutdownTimeout: number;
  readonly longHold: number;
}

const OPTION_NAMES = ['redis', 'store', 'prefix', 'lease', 'wait', 'shutdownTimeout', 'longHold'];
const MAX_PREFIX_BYTES = 128;

export function resolveEngineOptions(options: EngineOptions = {}): EngineSettings {
  checkOptionNames('DistributedLockModule', options, OPTION_NAMES);
  const { prefix = 'lock:', lease, wait, shutdownTimeout = '10s', longHold = '1 min' } = options;
  if (typeof prefix !== 'string' || prefix.trim() === '' || Buffer.byteLength(prefix) > MAX_PREFIX_BYTES) {
    throw new LockUsageError(`prefix must be a text of 1 to ${MAX_PREFIX_BYTES} bytes, such as 'lock:'.`);
  }
  return {
    store: resolveStore(options),
    prefix: prefix.trim(),
    defaults: resolveTerms(DEFAULT_TERMS, { lease, wait }),
    shutdownTimeout: parseDuration('shutdownTimeout', shutdownTimeout, { infinite: true }),
    longHold: parseDuration('longHold', longHold, { min: 1, infinite: true }),
  };
}

function resolveStore({ redis, store }: EngineOptions): LockStore {
  const hasRedis = Boolean(typeof redis === 'string' ? redis.trim() : redis);
  if (hasRedis && store) throw new LockUsageError('Give either redis or store, not both.');
  if (hasRedis) return new RedisLockStore(redis);
  if (!store) {
    throw new LockUsageError(
      "Locks need a store, but neither redis nor store is set. Pass { redis: 'redis://host:6379' }, and check " +
        'that the environment variable behind it is set. For one process, pass { store: new MemoryLockStore() }.',
    );
  }
  if (typeof store.connect !== 'function' || 'duplicate' in store) {
    throw new LockUsageError(
      'store is not a lock store. Pass one such as new MemoryLockStore(), or use redis.',
    );
  }
  return store;
}
