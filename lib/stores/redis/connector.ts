import { checkOptionNames, parseCount, parseFlag } from '../../option-checks.js';
import type { StoreConnection, StoreContext } from '../store.js';
import { ClusterConnection } from './cluster-connection.js';
import type { Dialect } from './dialect.js';
import { Script } from './script.js';
import { ServerConnection } from './server-connection.js';
import { type RedisSource, resolveSource } from './source.js';

const MAX_REPLICAS = 100;

export interface RedisLockStoreOptions {
  /**
   * How many replicas must have a grant or a renewal before it counts. By default, all that are connected to the
   * primary. With 0 none is waited for, and a failover can give a lock a second holder.
   */
  replicas?: number | string | undefined;
  /** Accepts a server whose `maxmemory-policy` can delete held locks. Default: `false`. */
  allowEviction?: boolean | string | undefined;
}

export type Connector = (context: StoreContext) => StoreConnection;

/** Checks what the user gave, and gives the function that connects an app. */
export function redisConnector(
  redis: RedisSource | undefined,
  options: RedisLockStoreOptions,
  dialect: Dialect,
): Connector {
  checkOptionNames('RedisLockStore', options, ['replicas', 'allowEviction']);
  const replicas =
    options.replicas === undefined ? undefined : parseCount('replicas', options.replicas, 0, MAX_REPLICAS);
  const allowEviction = parseFlag('allowEviction', options.allowEviction ?? false);
  const { keyPrefix, server, cluster } = resolveSource(redis);
  return (context) => {
    const script = new Script(dialect, dialect.names(keyPrefix, context.prefix), cluster !== undefined);
    const settings = { script, replicas, allowEviction };
    return cluster
      ? new ClusterConnection(cluster, settings, context)
      : new ServerConnection(server, settings, context);
  };
}
