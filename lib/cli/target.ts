import type { RedisOptions } from 'ioredis';
import { LockUsageError } from '../errors.js';
import { RedisLockStore } from '../stores/redis/redis-lock-store.js';
import { type RedisSource, resolveSource } from '../stores/redis/source.js';
import { visitPrimaries } from '../stores/redis/visit-primaries.js';
import { RedissonLockStore } from '../stores/redisson/redisson-lock-store.js';
import { RedlockStore } from '../stores/redlock/redlock-store.js';
import type { LockStore } from '../stores/store.js';

export interface TargetOptions {
  redis?: string;
  cluster?: string;
  sentinel?: string;
  sentinelName: string;
  redlock?: string;
  redisson?: boolean;
  namePrefix?: string;
}

/** The servers that a command line names. */
export interface Target {
  readonly store: LockStore;
  /** One, or one for each server of a RedlockStore. */
  readonly sources: readonly RedisSource[];
}

const KINDS = ['redis', 'cluster', 'sentinel', 'redlock'] as const;

export async function findTarget(options: TargetOptions, env: NodeJS.ProcessEnv): Promise<Target> {
  const [kind = 'redis', another] = KINDS.filter((each) => options[each] !== undefined);
  if (another) throw new LockUsageError(`Give either --${kind} or --${another}, not both.`);
  const { redisson = false, namePrefix } = options;
  if (redisson && kind === 'redlock')
    throw new LockUsageError('Give either --redisson or --redlock, not both.');
  if (!redisson && namePrefix !== undefined) throw new LockUsageError('--name-prefix needs --redisson.');
  // An empty option is most likely an unset variable. It must not lead to the server of REDIS_URL instead.
  const text = options[kind] ?? env.REDIS_URL ?? '';
  const servers = (kind === 'redis' ? [text] : text.split(','))
    .filter((address) => address.trim() !== '')
    .map((address) => parseAddress(options[kind] === undefined ? 'REDIS_URL' : `--${kind}`, address, env));
  const [first] = servers;
  if (!first) {
    throw new LockUsageError(
      'No server is named. Give --redis redis://host:6379, --cluster or --sentinel, or set REDIS_URL.',
    );
  }
  if (kind === 'redlock') return { sources: servers, store: new RedlockStore(servers) };

  const { username, password, tls, db } = first;
  const nodes = servers.map(({ host, port }) => ({ host, port }));
  let source: RedisSource = kind === 'cluster' ? { cluster: nodes, username, password, tls } : first;
  if (kind === 'sentinel') {
    const name = options.sentinelName.trim();
    const sentinelPassword = env.REDIS_SENTINEL_PASSWORD || undefined;
    const secure = tls && { tls, sentinelTLS: {}, enableTLSForSentinelMode: true };
    await checkPrimaryName({ ...nodes[0], password: sentinelPassword, tls }, name);
    source = { sentinels: nodes, name, sentinelPassword, username, password, db, ...secure };
  } else {
    await checkMode(first, kind);
  }
  return {
    sources: [source],
    store: redisson ? new RedissonLockStore(source, { namePrefix }) : new RedisLockStore(source),
  };
}

function parseAddress(origin: string, address: string, env: NodeJS.ProcessEnv): RedisOptions {
  try {
    const { options } = resolveSource(address);
    return { ...options, password: options?.password || env.REDIS_PASSWORD };
  } catch (error) {
    throw new LockUsageError((error as Error).message.replace(/^redis\b/, origin));
  }
}

/** One node of a Cluster, taken for a lone server, would answer for only a part of the locks. */
async function checkMode(server: RedisOptions, kind: 'redis' | 'cluster'): Promise<void> {
  const facts = await ask(server, 'HELLO');
  const mode: unknown = Array.isArray(facts) ? facts[facts.indexOf('mode') + 1] : undefined;
  const fitting = mode === 'standalone' ? 'redis' : mode;
  if (typeof fitting === 'string' && fitting !== kind) {
    throw new LockUsageError(`That server runs in ${String(mode)} mode. Name it with --${fitting}.`);
  }
}

async function checkPrimaryName(sentinel: RedisOptions, name: string): Promise<void> {
  if ((await ask(sentinel, 'SENTINEL', 'get-master-addr-by-name', name)) !== null) return;
  throw new LockUsageError('The Sentinels know no primary by that name. Give theirs with --sentinel-name.');
}

/** A server that does not answer is left for the command to report. */
async function ask(server: RedisOptions, ...command: [string, ...string[]]): Promise<unknown> {
  const [outcome] = await visitPrimaries(server, (client) => client.call(...command));
  return outcome?.status === 'fulfilled' ? outcome.value : undefined;
}
