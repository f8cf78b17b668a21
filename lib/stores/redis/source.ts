import {
  type Cluster,
  type ClusterNode,
  type ClusterOptions,
  type NatMap,
  Redis,
  type RedisOptions,
} from 'ioredis';
import { LockUsageError } from '../../errors.js';
import { parseCount } from '../../option-checks.js';
import { type ClientFactory, clientsLike } from './client-factory.js';

/** Where ioredis looks for a Cluster node that is given by its port alone. */
const LOOPBACK = '127.0.0.1';

/** A Redis Cluster: some of its nodes, and the ioredis options for all of them. */
export interface RedisClusterOptions extends RedisOptions {
  /** URLs, `host:port` or `{ host, port }`. One text may list several, with commas between. */
  cluster: string | readonly ClusterNode[];
}

/** A URL, ioredis options, or the app's own client, whose settings are copied. */
export type RedisSource = string | RedisOptions | RedisClusterOptions | Redis | Cluster;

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
    return clusterTarget({ ...redisOptions, natMap, keyPrefix, cluster });
  }
  if (shape.duplicate && !shape.status) {
    throw new LockUsageError('redis is a client of another library than ioredis. Give its URL instead.');
  }
  if (!shape.duplicate && typeof shape === 'object' && 'cluster' in shape) {
    return clusterTarget(source as RedisClusterOptions);
  }
  const template = shape.duplicate ? (source as Redis) : templateFor(source as string | RedisOptions);
  const { options } = template;
  return { keyPrefix: options.keyPrefix ?? '', options, server: clientsLike(template) };
}

function clusterTarget({ cluster, ...shared }: RedisClusterOptions): Target {
  const nodes = typeof cluster === 'string' ? cluster.split(',').filter((text) => text.trim()) : cluster;
  const templates = (Array.isArray(nodes) ? (nodes as ClusterNode[]) : []).map((node) =>
    typeof node === 'string'
      ? templateFor(node, shared)
      : templateFor({ ...shared, ...(typeof node === 'number' ? { host: LOOPBACK, port: node } : node) }),
  );
  const [first] = templates;
  if (!first) throw new LockUsageError('redis.cluster names no node. Give the address of at least one.');
  return {
    keyPrefix: shared.keyPrefix ?? '',
    cluster: {
      seeds: templates.map((template) => clientsLike(template)),
      node: (host, port) => clientsLike(first, translate(shared.natMap, host, port)),
    },
  };
}

function translate(natMap: NatMap | undefined, host: string, port: number): RedisOptions {
  const address = `${host}:${port}`;
  return (typeof natMap === 'function' ? natMap(address) : natMap?.[address]) ?? { host, port };
}

/** A client that never connects: it only holds the settings as ioredis reads them. */
function templateFor(source: string | RedisOptions, shared?: RedisOptions): Redis {
  if (typeof source === 'string') return templateForUrl(source, shared);
  const { host, port, path, sentinels, name, Connector } = (source as RedisOptions | null | undefined) ?? {};
  if (!host?.trim() && !path && !sentinels && !Connector) {
    throw new LockUsageError(
      'redis names no server. Give a URL, ioredis options with a host, or your own client. ' +
        'There is no default, because localhost would give each replica a lock of its own.',
    );
  }
  if (sentinels && !(Array.isArray(sentinels) && sentinels.length > 0 && name)) {
    throw new LockUsageError(
      'For Sentinel, redis needs sentinels, a list of { host, port }, and the name of the primary.',
    );
  }
  if (host?.includes('://') || /^[^:]+:\d+$/.test(host?.trim() ?? '')) {
    throw new LockUsageError('redis.host holds more than a host. Give that text as redis itself.');
  }
  return new Redis({
    ...source,
    host: host?.trim(),
    port: port === undefined || path || sentinels ? undefined : parseCount('redis.port', port, 1, 65_535),
    lazyConnect: true,
  });
}

function templateForUrl(text: string, shared?: RedisOptions): Redis {
  const url = text
    .trim()
    // Some readers of .env files leave the quotes on.
    .replace(/^(["'])(.*)\1$/, '$2')
    .replace(/^(?:redis|valkey)(s?):\/\//i, (_, secure: string) => `redis${secure.toLowerCase()}://`)
    .replace(/^unix:\/\/(?=\/)/i, '')
    .replace(/^(?=[^/]+:\d+(\/\d*)?$)/, 'redis://');
  const isSocket = /^\/[^/]/.test(url);
  if (isSocket || (/^rediss?:\/\/[^#]+$/.test(url) && namesServer(url))) {
    try {
      return new Redis(url, { ...shared, lazyConnect: true });
    } catch {
      // ioredis's error would repeat the text.
    }
  }
  // The text is not repeated: it may hold a password.
  throw new LockUsageError(
    'redis is not a Redis URL. Write it as redis://[user:password@]host:port[/db], with rediss:// for TLS ' +
      'and with any / ? # or % in the password percent-encoded.',
  );
}

function namesServer(url: string): boolean {
  if (!URL.canParse(url)) return false;
  const { hostname, pathname } = new URL(url);
  return /^[^,]+$/.test(hostname) && /^(\/\d*)?$/.test(pathname);
}
