import { LockUsageError, toError } from '../errors.js';
import type { Settings } from '../settings/named-settings.js';
import { REDIS_NAMES } from '../settings/redis-names.js';
import { readServers, type RedisConnectionOptions, type RedisSource } from '../settings/redis.js';
import { RedisLockStore } from '../stores/redis/redis-lock-store.js';
import { visitPrimaries } from '../stores/redis/visit-primaries.js';
import { RedissonLockStore } from '../stores/redisson/redisson-lock-store.js';
import { RedlockStore } from '../stores/redlock/redlock-store.js';
import type { LockStore } from '../stores/store.js';

export const REDIS_KINDS = ['redis', 'cluster', 'sentinel', 'redlock'] as const;
type RedisKind = (typeof REDIS_KINDS)[number];

export interface RedisTargetOptions extends Partial<Record<RedisKind, string>> {
  sentinelName?: string;
  redisson?: boolean;
  namePrefix?: string;
}

/** `extras` are the login and TLS settings that were given beside `address`. */
export async function redisTarget(
  kind: RedisKind,
  address: string,
  extras: Settings,
  options: RedisTargetOptions,
  env: NodeJS.ProcessEnv,
): Promise<{ store: LockStore; sources: RedisSource[] }> {
  const servers = readAddresses(options[kind] === undefined ? 'REDIS_URL' : `--${kind}`, address).map(
    (server): RedisConnectionOptions => {
      const settings = REDIS_NAMES.combine(server, extras);
      return { ...settings, password: (settings.password as string | undefined) ?? env.REDIS_PASSWORD };
    },
  );
  if (kind === 'redlock') return { sources: servers, store: new RedlockStore(servers) };

  const source =
    kind === 'sentinel'
      ? await throughSentinels(servers, options.sentinelName ?? 'mymaster', env.REDIS_SENTINEL_PASSWORD)
      : await directly(servers, kind);
  const { redisson, namePrefix } = options;
  const store = redisson ? new RedissonLockStore(source, { namePrefix }) : new RedisLockStore(source);
  return { sources: [source], store };
}

function readAddresses(origin: string, address: string): Settings[] {
  try {
    return readServers(address);
  } catch (error) {
    throw new LockUsageError(toError(error).message.replace(/^redis\b/, origin));
  }
}

async function directly(servers: RedisConnectionOptions[], kind: 'redis' | 'cluster'): Promise<RedisSource> {
  const [first = {}, another] = servers;
  if (kind === 'redis' && another) {
    throw new LockUsageError('Name several servers with --cluster, --sentinel or --redlock.');
  }
  const facts = await ask(first, 'HELLO');
  const mode: unknown = Array.isArray(facts) ? facts[facts.indexOf('mode') + 1] : undefined;
  if (mode === 'sentinel') throw new LockUsageError('That server is a Sentinel. Name it with --sentinel.');
  if (kind === 'redis') return first;
  if (mode === 'standalone')
    throw new LockUsageError('That server is no Cluster node. Name it with --redis.');
  return { ...first, cluster: servers.map(({ host, port }) => ({ host, port })) };
}

/** The login, TLS and database of the first address apply to the servers that hold the data. */
async function throughSentinels(
  servers: RedisConnectionOptions[],
  name: string,
  sentinelPassword: string | undefined,
): Promise<RedisSource> {
  const sentinels = servers.map(({ host, port = 26379 }) => ({ host, port }));
  const sentinel = { ...sentinels[0], password: sentinelPassword, tls: servers[0]?.tls };
  if ((await ask(sentinel, 'SENTINEL', 'get-master-addr-by-name', name.trim())) === null) {
    throw new LockUsageError('The Sentinels know no primary by that name. Give theirs with --sentinel-name.');
  }
  return { ...servers[0], sentinels, name, sentinelPassword };
}

/** A server that does not answer is left for the command to report. */
async function ask(server: RedisSource, ...command: [string, ...string[]]): Promise<unknown> {
  const [outcome] = await visitPrimaries(server, (client) => client.call(...command));
  return outcome?.status === 'fulfilled' ? outcome.value : undefined;
}
