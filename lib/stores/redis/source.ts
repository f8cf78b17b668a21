import type { ClusterNode, ClusterOptions, NatMap, Redis, RedisOptions } from 'ioredis';
import { LockUsageError } from '../../errors.js';
import { readRedisSettings, type RedisConnectionOptions, type RedisSource } from '../../settings/redis.js';
import { type ClientFactory, clientsLike } from './client-factory.js';
import { loadIoredis } from './ioredis.js';

export type { RedisClusterOptions, RedisSource } from '../../settings/redis.js';

/** Where ioredis looks for a Cluster node that is given by its port alone. */
const LOOPBACK = '127.0.0.1';

export interface ClusterSeeds {
  readonly seeds: readonly ClientFactory[];
  /** For a node, by the address that the Cluster gives for it. */
  node(host: string, port: number): ClientFactory;
}

/** What a `RedisSource` names. We apply `keyPrefix` ourselves, since ioredis leaves it off channels and patterns. */
export type Target = { readonly keyPrefix: string } & (
  | { readonly server: ClientFactory; readonly options: RedisOptions; readonly cluster?: undefined }
  | { readonly server?: undefined; readonly options?: undefined; readonly cluster: ClusterSeeds }
);

export function resolveSource(source: RedisSource | undefined): Target {
  // By shape, since the app's client may come from another copy of ioredis.
  const shape = (source ?? {}) as Partial<Pick<Redis, 'isCluster' | 'duplicate' | 'status'>>;
  if (shape.isCluster) {
    const { startupNodes, options } = source as unknown as {
      startupNodes: ClusterNode[];
      options: ClusterOptions;
    };
    const { redisOptions, natMap, keyPrefix, useSRVRecords } = options;
    if (useSRVRecords)
      throw new LockUsageError('Locks cannot find a Cluster by SRV records. Name some of its nodes.');
    const cluster = startupNodes.map((node) =>
      typeof node === 'object' ? { host: LOOPBACK, ...node } : node,
    );
    return typedTarget({ ...redisOptions, natMap, keyPrefix, cluster });
  }
  if (shape.duplicate && !shape.status) {
    throw new LockUsageError('redis is a client of another library than ioredis. Give its URL instead.');
  }
  return shape.duplicate ? serverTarget(source as Redis) : typedTarget(source as RedisConnectionOptions);
}

function serverTarget(template: Redis): Target {
  const { options } = template;
  return { keyPrefix: options.keyPrefix ?? '', options, server: clientsLike(template) };
}

function typedTarget(source: string | RedisConnectionOptions | undefined): Target {
  const { options, nodes } = readRedisSettings(source);
  if (!nodes) return serverTarget(templateFor(options));
  const templates = nodes.map(templateFor);
  return {
    keyPrefix: options.keyPrefix ?? '',
    cluster: {
      seeds: templates.map((template) => clientsLike(template)),
      node: (host, port) => clientsLike(templates[0] as Redis, translate(options.natMap, host, port)),
    },
  };
}

function translate(natMap: NatMap | undefined, host: string, port: number): RedisOptions {
  const address = `${host}:${port}`;
  return (typeof natMap === 'function' ? natMap(address) : natMap?.[address]) ?? { host, port };
}

/** A client that never connects: it only holds the settings as ioredis reads them. */
function templateFor(options: RedisOptions): Redis {
  return new (loadIoredis().Redis)({ ...options, lazyConnect: true });
}
