import type { LockStore, StoreConnection, StoreContext } from '../store.js';
import { RedisConnection } from './redis-connection.js';
import { type ClientFactory, clientFactory, type RedisSource } from './source.js';

/** Keeps locks in Redis 7 or later, or Valkey. It opens connections of its own, also when given a client. */
export class RedisLockStore implements LockStore {
  // A private name keeps the password out of a logged store.
  readonly #clients: ClientFactory;

  constructor(redis: RedisSource) {
    this.#clients = clientFactory(redis);
  }

  connect(context: StoreContext): StoreConnection {
    return new RedisConnection(this.#clients, context);
  }
}
