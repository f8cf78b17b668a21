import { checkOptionNames, parseCount, parseFlag } from '../../option-checks.js';
import type { StoreConnection, StoreContext } from '../store.js';
import { AddressConnection } from './address-connection.js';
import { ClusterConnection } from './cluster-connection.js';
import type { Dialect } from './dialect.js';
import { type ClusterSeeds, type RedisSource, resolveSource } from './source.js';

const MAX_REPLICAS = 100;

export interface RedisLockStoreOptions {
  /**
   * How many replicas must have a grant or a renewal before it counts. By default, all that keep up with the
   * primary. With 0 none is waited for, and a failover can give a lock a second holder.
   */
  replicas?: number | string | undefined;
  /** Accepts that Redis may evict held locks, as an `allkeys-*` policy does. Keys then always have a TTL. Default: `false`. */
  allowEviction?: boolean | string | undefined;
}

export type Connector = (context: StoreContext) => StoreConnection;

/** Checks what the user gave, and gives the function that connects an app. `onCluster` wraps a Cluster's connection. */
export function redisConnector(
  redis: RedisSource | undefined,
  options: RedisLockStoreOptions,
  dialect: Dialect,
  onCluster = (connection: StoreConnection): StoreConnection => connection,
): Connector {
  checkOptionNames('RedisLockStore', options, ['replicas', 'allowEviction']);
  const replicas =
    options.replicas === undefined ? undefined : parseCount('replicas', options.replicas, 0, MAX_REPLICAS);
  const allowEviction = parseFlag('allowEviction', options.allowEviction ?? false);
  const { keyPrefix, server, cluster } = resolveSource(redis);
  return (context) => {
    const names = dialect.names(keyPrefix, context.prefix);
    const settings = { dialect, names, prefix: keyPrefix + context.prefix, replicas, allowEviction };
    const toCluster = (seeds: ClusterSeeds): StoreConnection =>
      onCluster(new ClusterConnection(seeds, settings, context));
    return cluster
      ? toCluster(cluster)
      : new AddressConnection(server, settings, context, () => toCluster([server]));
  };
}
