import type { LockStore, StoreConnection, StoreContext } from '../store.js';
import { type Connector, redisConnector, type RedisLockStoreOptions } from './connector.js';
import { OWN_DIALECT } from './dialect.js';
import type { RedisSource } from './source.js';

export type { RedisLockStoreOptions };

/**
 * Keeps locks in Redis 6 or later, or Valkey: one server, Sentinel or Cluster. It opens connections of its own,
 * also when given a client.
 */
export class RedisLockStore implements LockStore {
  // A private name keeps the password out of a logged store.
  readonly #connect: Connector;

  /** Throws if `redis` is `undefined`, as an unset environment variable is. */
  constructor(redis: RedisSource | undefined, options: RedisLockStoreOptions = {}) {
    this.#connect = redisConnector(redis, options, OWN_DIALECT);
  }

  connect(context: StoreContext): StoreConnection {
    return this.#connect(context);
  }
}
