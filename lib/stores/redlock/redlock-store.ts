import { LockUsageError, toError } from '../../errors.js';
import type { LockMode } from '../../lock.js';
import { RedisLockStore, type RedisLockStoreOptions } from '../redis/redis-lock-store.js';
import { type RedisSource, resolveSource } from '../redis/source.js';
import type { LockStore, StoreConnection, StoreContext } from '../store.js';
import { sameServer } from './duplicate-check.js';
import { RedlockConnection } from './redlock-connection.js';

const FEWEST_SERVERS = 3;

/**
 * Keeps each lock on a majority of independent Redis servers, so that locks go on while a minority is down.
 * It gives exclusive and read/write locks. Every process must list the same servers, in any order.
 *
 * @example
 * new RedlockStore(['redis://redis-a:6379', 'redis://redis-b:6379', 'redis://redis-c:6379'])
 */
export class RedlockStore implements LockStore {
  private readonly stores: readonly LockStore[];

  /** `options` apply to every server. */
  constructor(servers: readonly (RedisSource | undefined)[], options?: RedisLockStoreOptions) {
    const isList: boolean = Array.isArray(servers);
    if (!isList || servers.length < FEWEST_SERVERS) {
      throw new LockUsageError(
        `RedlockStore takes an array of at least ${FEWEST_SERVERS} independent Redis servers, since fewer ` +
          'cannot outvote one that fails. For one server, Sentinel or Cluster, use the redis option.',
      );
    }
    this.stores = servers.map((server, index) => {
      try {
        return new RedisLockStore(server, options);
      } catch (error) {
        throw new LockUsageError(`RedlockStore cannot use server ${index + 1}: ${toError(error).message}`);
      }
    });
    const addresses = servers.map(addressOf);
    addresses.forEach((address, index) => {
      const first = addresses.indexOf(address);
      if (first < index) throw new LockUsageError(sameServer(first + 1, index + 1));
    });
  }

  connect(context: StoreContext): StoreConnection {
    return new RedlockConnection(this.stores, context);
  }

  whyUnsupported({
    mode,
    fair,
    handOff,
  }: {
    mode: LockMode;
    fair: boolean;
    handOff?: boolean;
  }): string | undefined {
    if (handOff) {
      return 'RedlockStore cannot hand a lock off: with no holder running, nobody puts it back on a server that restarts. Use the redis option.';
    }
    if (mode === 'semaphore') {
      return 'RedlockStore has no semaphores: holders with different majorities could exceed the permits. Use the redis option.';
    }
    return fair
      ? 'RedlockStore has no fair locks: its servers cannot agree on the order of arrival. Use the redis option.'
      : undefined;
  }
}

/** Leaves out the database, since two of them on one server fail together. */
function addressOf(server: RedisSource | undefined): unknown {
  const { options } = resolveSource(server);
  if (!options || options.sentinels || options.Connector) return server;
  return options.path ?? `${options.host?.toLowerCase()}:${options.port}`;
}
