import { LockUsageError } from '../../errors.js';
import type { LockMode } from '../../lock.js';
import { checkOptionNames } from '../../option-checks.js';
import { type Connector, redisConnector, type RedisLockStoreOptions } from '../redis/connector.js';
import type { RedisSource } from '../redis/source.js';
import type { LockStore, StoreConnection, StoreContext } from '../store.js';
import { guardCluster } from './cluster-guard.js';
import { redissonDialect } from './dialect.js';

export interface RedissonLockStoreOptions extends RedisLockStoreOptions {
  /** Put before a key to give the name of its RLock, as a `NameMapper` does in Java. Default: none. */
  namePrefix?: string | undefined;
}

/**
 * Shares exclusive locks with Java services that use Redisson: the key `'order:1'` is their
 * `redisson.getLock("order:1")`. The module's `prefix` is not part of that name.
 */
export class RedissonLockStore implements LockStore {
  // A private name keeps the password out of a logged store.
  readonly #connect: Connector;

  constructor(redis: RedisSource | undefined, options: RedissonLockStoreOptions = {}) {
    checkOptionNames('RedissonLockStore', options, ['namePrefix', 'replicas', 'allowEviction']);
    const { namePrefix = '', ...shared } = options;
    if (typeof namePrefix !== 'string')
      throw new LockUsageError("namePrefix must be a text, such as 'shop:'.");
    const start = namePrefix.trim();
    this.#connect = redisConnector(redis, shared, redissonDialect(start), (cluster) =>
      guardCluster(cluster, start),
    );
  }

  connect(context: StoreContext): StoreConnection {
    return this.#connect(context);
  }

  whyUnsupported(lock: { mode: LockMode; fair: boolean; handOff?: boolean }): string | undefined {
    const { mode, fair, handOff } = lock;
    if (handOff)
      return "RedissonLockStore cannot hand a lock off: Redisson's RLock belongs to whoever took it.";
    if (mode === 'exclusive' && !fair) return undefined;
    const kind = fair ? 'fair locks' : mode === 'read' ? 'read locks' : 'semaphores';
    return `RedissonLockStore has no ${kind}: it speaks only Redisson's exclusive RLock, which has no queue.`;
  }
}
