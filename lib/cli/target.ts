import { LockUsageError } from '../errors.js';
import { NamedSettings, type Settings } from '../settings/named-settings.js';
import type { RedisSource } from '../settings/redis.js';
import { tlsFile } from '../settings/tls.js';
import type { LockStore } from '../stores/store.js';
import { REDIS_KINDS, type RedisTargetOptions, redisTarget } from './redis-target.js';

export interface TargetOptions extends RedisTargetOptions {
  postgres?: string;
  mysql?: string;
  etcd?: string;
  zookeeper?: string;
  table?: string;
  tlsCa?: string;
  tlsCert?: string;
  tlsKey?: string;
}

/** The store that a command line names. */
export interface Target {
  readonly store: LockStore;
  /** Its Redis: one, or one for each server of a RedlockStore. None for any other store. */
  readonly sources: readonly RedisSource[];
}

const KINDS = [...REDIS_KINDS, 'postgres', 'mysql', 'etcd', 'zookeeper'] as const;
type Kind = (typeof KINDS)[number];

/** The stores that each of these options is for. With another store it would be ignored. */
const ONLY_FOR: readonly [option: keyof TargetOptions, kinds: readonly Kind[]][] = [
  ['redisson', ['redis', 'cluster', 'sentinel']],
  ['sentinelName', ['sentinel']],
  ['table', ['postgres', 'mysql']],
];

/** With a wrong database or --table, a new table would hide the mistake and stay behind. */
const EXISTING_TABLE = { createsTable: false };

const TLS_FILES = new NamedSettings('The option', {
  'tls-ca': tlsFile('tls', 'ca'),
  'tls-cert': tlsFile('tls', 'cert'),
  'tls-key': tlsFile('tls', 'key'),
});

export async function findTarget(options: TargetOptions, env: NodeJS.ProcessEnv): Promise<Target> {
  const kind = kindOf(options);
  // An empty option is most likely an unset variable. It must not lead to the server of REDIS_URL instead.
  const address = options[kind] ?? env.REDIS_URL ?? '';
  if (address.trim() === '') {
    throw new LockUsageError(
      'No server is named. Give --redis redis://host:6379, or set REDIS_URL. For other stores, see --help.',
    );
  }
  const { tlsCa, tlsCert, tlsKey, table } = options;
  const extras: Settings = {
    ...TLS_FILES.readOptions({ tlsCa, tlsCert, tlsKey }),
    username: env.NEST_LOCKS_USER || undefined,
    password: env.NEST_LOCKS_PASSWORD || undefined,
  };
  const source = { url: address, ...extras };

  // Each store is loaded only when named, since an app installs only its own client.
  switch (kind) {
    case 'postgres': {
      const { PostgresLockStore } = await needing('pg', import('../stores/postgres/index.js'));
      return { store: new PostgresLockStore(source, { table, listen: false }, EXISTING_TABLE), sources: [] };
    }
    case 'mysql': {
      const { MysqlLockStore } = await needing('mysql2', import('../stores/mysql/index.js'));
      return { store: new MysqlLockStore(source, { table }, EXISTING_TABLE), sources: [] };
    }
    case 'etcd': {
      const { EtcdLockStore } = await import('../stores/etcd/index.js');
      return { store: new EtcdLockStore(address, extras), sources: [] };
    }
    case 'zookeeper': {
      if (extras.tls) throw new LockUsageError("ZooKeeper's client has no TLS.");
      const { ZookeeperLockStore } = await needing(
        'node-zookeeper-client',
        import('../stores/zookeeper/index.js'),
      );
      return { store: new ZookeeperLockStore(address, extras), sources: [] };
    }
    default:
      return redisTarget(kind, address, extras, options, env);
  }
}

function kindOf(options: TargetOptions): Kind {
  const [kind = 'redis', another] = KINDS.filter((each) => options[each] !== undefined);
  if (another) throw new LockUsageError(`Give either --${kind} or --${another}, not both.`);
  for (const [option, kinds] of ONLY_FOR) {
    if (options[option] === undefined || kinds.includes(kind)) continue;
    const typed = option.replace(/[A-Z]/, (letter) => `-${letter.toLowerCase()}`);
    throw new LockUsageError(`--${typed} needs ${kinds.map((each) => `--${each}`).join(' or ')}.`);
  }
  if (!options.redisson && options.namePrefix !== undefined) {
    throw new LockUsageError('--name-prefix needs --redisson.');
  }
  return kind;
}

async function needing<T>(client: string, loading: Promise<T>): Promise<T> {
  try {
    return await loading;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') throw error;
    throw new LockUsageError(`This store needs the package ${client}. Run nest-locks in the app's folder.`);
  }
}
