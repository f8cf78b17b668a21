import type { Cluster, Redis, RedisOptions } from 'ioredis';
import { LockUsageError } from '../../errors.js';
import {
  readRedisSettings,
  type RedisConnectionOptions,
  type RedisCredentialsProvider,
  type RedisSettings,
  type RedisSource,
} from '../../settings/redis.js';
import { ClientFactory, type Login } from './client-factory.js';
import { startupNodesOf } from './ioredis-internals.js';
import { loadIoredis } from './ioredis.js';

export type { RedisClusterOptions, RedisSource } from '../../settings/redis.js';

/** Where ioredis looks for a Cluster node that is given by its port alone. */
const LOOPBACK = '127.0.0.1';

/** The nodes by which a Cluster is found. The other nodes are reached with the settings of the first. */
export type ClusterSeeds = readonly [ClientFactory, ...ClientFactory[]];

/** What a `RedisSource` names. We apply `keyPrefix` ourselves, since ioredis leaves it off channels and patterns. */
export type Target = { readonly keyPrefix: string } & (
  | { readonly server: ClientFactory; readonly options: RedisOptions; readonly cluster?: undefined }
  | { readonly server?: undefined; readonly options?: undefined; readonly cluster: ClusterSeeds }
);

export function resolveSource(source: RedisSource | undefined): Target {
  // By shape, since the app's client may come from another copy of ioredis.
  const shape = (source ?? {}) as Partial<Pick<Redis, 'isCluster' | 'duplicate' | 'status'>>;
  if (shape.isCluster) return targetOfCluster(source as Cluster);
  if (shape.duplicate && !shape.status) {
    throw new LockUsageError('redis is a client of another library than ioredis. Give its URL instead.');
  }
  if (shape.duplicate) return targetOfServer(new ClientFactory(source as Redis));
  const settings = readRedisSettings(source as RedisConnectionOptions);
  return targetOf(settings, settings.credentials && checked(settings.credentials));
}

function targetOfCluster(client: Cluster): Target {
  const { redisOptions, natMap, keyPrefix, useSRVRecords } = client.options;
  if (useSRVRecords) {
    throw new LockUsageError('Locks cannot find a Cluster by SRV records. Name some of its nodes.');
  }
  const read = (options: typeof redisOptions): RedisSettings => {
    const nodes = startupNodesOf(client);
    const cluster = nodes.map((node) => (typeof node === 'object' ? { host: LOOPBACK, ...node } : node));
    return readRedisSettings({ ...options, natMap, keyPrefix, cluster });
  };
  // The app may put a new password into its client at any time.
  return targetOf(read(redisOptions), () => read(client.options.redisOptions).nodes?.[0] ?? {});
}

function targetOf({ options, nodes }: RedisSettings, login: Login | undefined): Target {
  const factoryFor = (settings: RedisOptions): ClientFactory =>
    // This client never connects. It only holds the settings.
    new ClientFactory(new (loadIoredis().Redis)({ ...settings, lazyConnect: true }), login);
  const [first, ...others] = nodes?.map(factoryFor) ?? [];
  return first
    ? { keyPrefix: options.keyPrefix ?? '', cluster: [first, ...others] }
    : targetOfServer(factoryFor(options));
}

function targetOfServer(server: ClientFactory): Target {
  return { keyPrefix: server.options.keyPrefix ?? '', options: server.options, server };
}

function checked(provider: RedisCredentialsProvider): Login {
  return async () => {
    const credentials = await provider();
    if (typeof (credentials as Partial<typeof credentials> | undefined)?.password === 'string')
      return credentials;
    throw new Error('it must give { username, password }, or only { password }');
  };
}
