import type { Cluster, ClusterNode, Redis, RedisOptions, SentinelAddress } from 'ioredis';
import { LockUsageError } from '../errors.js';
import { parseFlag } from '../option-checks.js';
import { type ConnectionUrl, readUrls } from './connection-url.js';
import { isObject, type Settings, textOf } from './named-settings.js';
import { REDIS_NAMES } from './redis-names.js';
import { unquote } from './text.js';

/** A login for one new connection. */
export interface RedisCredentials {
  username?: string | undefined;
  password: string;
}

/** Gives the login that is valid now, such as an IAM or Entra ID token. */
export type RedisCredentialsProvider = () => RedisCredentials | Promise<RedisCredentials>;

/** The options of ioredis, and a few more. */
export interface RedisConnectionOptions extends Omit<RedisOptions, 'sentinels' | 'tls'> {
  /** A connection string. The other options add to it. */
  url?: string | undefined;
  /** `true`, or options for `tls.connect`. */
  tls?: boolean | RedisOptions['tls'];
  /** Each as `host:port` or `{ host, port }`. One text may list several, with commas between. */
  sentinels?: string | readonly (string | Partial<SentinelAddress>)[] | undefined;
  /** Some nodes of a Cluster, written like `sentinels` or as URLs. With `true`, `url` or `host` is such a node. */
  cluster?: boolean | string | readonly ClusterNode[] | undefined;
  /** Called for each new connection, for a password that changes. */
  credentials?: RedisCredentialsProvider | undefined;
}

/** A Redis Cluster: some of its nodes, and the options for all of them. */
export interface RedisClusterOptions extends RedisConnectionOptions {
  cluster: string | readonly ClusterNode[];
}

/** A connection string, options, or the app's own ioredis client, whose settings are copied. */
export type RedisSource = string | RedisConnectionOptions | Redis | Cluster;

/** Checked options in the form that ioredis takes. */
export interface RedisSettings {
  /** For the server or the Sentinels. For a Cluster, what its nodes share. */
  readonly options: RedisOptions;
  /** The complete options of each Cluster node that was named. */
  readonly nodes?: readonly RedisOptions[];
  readonly credentials?: RedisCredentialsProvider | undefined;
}

const USAGE =
  'redis is not a Redis URL. Write it as redis://[user:password@]host:port[/db], with rediss:// for TLS.';
const SENTINEL_FORM = "{ sentinels: ['host:26379'], name: 'mymaster' }";
const CLUSTER_FORM = "{ cluster: 'host-a:6379,host-b:6379' }";
/** Azure and .NET write `host:6380,password=secret,ssl=True`. */
const COMMA_FORM = /^([^=@/?]+?),\s*(\w+\s*=.*)$/;

export function readRedisSettings(source: string | RedisConnectionOptions | undefined): RedisSettings {
  if (Array.isArray(source)) {
    throw new LockUsageError(`redis is a list. For a Cluster write ${CLUSTER_FORM}, or use RedlockStore.`);
  }
  const { url, cluster, credentials, ...named }: RedisConnectionOptions =
    typeof source === 'object' ? { ...source } : { url: source };
  const settings = REDIS_NAMES.combine(REDIS_NAMES.readOptions(named), readOneServer(url));
  if (credentials && (typeof credentials !== 'function' || settings.password)) {
    throw new LockUsageError('redis.credentials must be a function, and takes the place of a password.');
  }

  const isFlag = typeof cluster !== 'object' && /^(true|false)$/i.test(unquote(String(cluster)));
  if (isFlag ? parseFlag('redis.cluster', cluster) : cluster) {
    const nodes = isFlag ? [settings] : readNodes(cluster, settings);
    return { options: settings, nodes: checkNodes(nodes.map(checkServer)), credentials };
  }
  return {
    options: settings.sentinels ? checkSentinels(settings) : checkServer(settings),
    credentials,
  };
}

function readOneServer(url: unknown): Settings {
  const [server = {}, another] = readServers(textOf(url ?? '', 'redis.url'));
  if (!another) return server;
  throw new LockUsageError(
    `redis names several servers. For a Cluster write ${CLUSTER_FORM}, and for Sentinel ${SENTINEL_FORM}.`,
  );
}

/** Gives the settings of each server in a connection string. */
export function readServers(typed: string): Settings[] {
  const text = unquote(typed).replace(/^(?=\/[^/])/, 'unix://');
  if (/^[\w+-]*sentinel[\w+-]*:\/\//i.test(text)) {
    throw new LockUsageError(
      `redis is a Sentinel URL, which each library reads in its own way. Write ${SENTINEL_FORM}, with password ` +
        'for the servers and sentinelPassword for the Sentinels.',
    );
  }
  const [, hosts, parameters] = COMMA_FORM.exec(text) ?? [];
  // An @ that belongs to no user or password parameter ends the login of `user:password@host:port`.
  const hasLogin = /^(?:(?!(user|password)\s*=).)*@/i.test(text);
  if (hosts && parameters && !hasLogin) return readCommaForm(hosts, parameters);
  return readUrls(text, USAGE).map(settingsOf);
}

function readCommaForm(hosts: string, text: string): Settings[] {
  const parameters = text
    .split(',')
    .filter((part) => part.trim() !== '')
    .map((part): [string, string] => {
      const [name = '', ...value] = part.split('=');
      return [name, value.join('=')];
    });
  const settings = REDIS_NAMES.readParameters(parameters);
  return readUrls(hosts, USAGE).map(({ host, port }) =>
    REDIS_NAMES.combine(
      settings,
      REDIS_NAMES.readOptions({ host, port: port || (settings.tls ? 6380 : 6379) }),
    ),
  );
}

function settingsOf({ scheme, username, password, host, port, path, parameters }: ConnectionUrl): Settings {
  const isSocket = /^(redis\+)?unix$/.test(scheme) && host === '';
  // Without a scheme, only the port tells an address from a word such as 'undefined'.
  const isServer = (scheme ? /^(redis|valkey)s?$/.test(scheme) : port !== '') && host !== '';
  if (!isSocket && !(isServer && /^\d*\/?$/.test(path))) throw new LockUsageError(USAGE);
  const place = isSocket ? { path: `/${path}` } : { host, port, db: path.replace('/', '') };
  const tls = /^(redis|valkey)s$/.test(scheme) || undefined;
  return REDIS_NAMES.combine(
    REDIS_NAMES.readOptions({ ...place, username, password, tls }),
    REDIS_NAMES.readParameters(parameters),
  );
}

function readNodes(cluster: unknown, settings: Settings): Settings[] {
  const shared = { ...settings, host: undefined, port: undefined };
  return [cluster].flat().flatMap((node) => {
    // ioredis looks on this machine for a node that is given by its port alone.
    const address = typeof node === 'number' ? { host: '127.0.0.1', port: node } : node;
    const nodes = isObject(address)
      ? [REDIS_NAMES.readOptions(address)]
      : readServers(textOf(address, 'Each node of redis.cluster'));
    return nodes.map((each) => ({ ...REDIS_NAMES.combine(shared, each), port: each.port ?? settings.port }));
  });
}

function checkNodes(nodes: RedisOptions[]): RedisOptions[] {
  const [first] = nodes;
  if (!first) throw new LockUsageError('redis.cluster names no node. Give the address of at least one.');
  if (nodes.some(({ sentinels }) => sentinels)) {
    throw new LockUsageError('Give either redis.cluster or redis.sentinels, not both.');
  }
  if (nodes.some(({ db }) => db)) throw new LockUsageError('A Redis Cluster has only database 0.');
  // The nodes that the Cluster names are reached like the first.
  if (nodes.some(({ tls }) => Boolean(tls) !== Boolean(first.tls))) {
    throw new LockUsageError('Some nodes of redis.cluster ask for TLS and some do not. Give tls for all.');
  }
  return nodes;
}

function checkServer({ tls, ...settings }: Settings): RedisOptions {
  if (settings.host || settings.path || settings.Connector) return { ...settings, ...(tls ? { tls } : {}) };
  throw new LockUsageError(
    'redis names no server. Give a URL, ioredis options with a host, or your own client. ' +
      'There is no default, because localhost would give each replica a lock of its own.',
  );
}

function checkSentinels(settings: Settings): RedisOptions {
  const usage = `For Sentinel, redis needs sentinels and the name of the primary: ${SENTINEL_FORM}.`;
  const sentinels = [settings.sentinels].flat().flatMap((each): Settings[] => {
    if (isObject(each)) return [REDIS_NAMES.readOptions(each)];
    return readUrls(textOf(each, 'Each of redis.sentinels'), usage).map((url) => {
      const { scheme, username, password, host, port, path, parameters } = url;
      const hasMore = !/^(redis)?$/.test(scheme) || username || password || path || parameters.length > 0;
      return { ...REDIS_NAMES.readOptions({ host, port }), ...(hasMore ? { url } : {}) };
    });
  });
  if (sentinels.length === 0 || !settings.name || sentinels.some(({ host }) => !host)) {
    throw new LockUsageError(usage);
  }
  if (sentinels.flatMap(Object.keys).some((name) => !['host', 'port', 'family'].includes(name))) {
    throw new LockUsageError(
      'Each of redis.sentinels is only a host and a port. Give their login as sentinelUsername and ' +
        'sentinelPassword, and their TLS as sentinelTLS.',
    );
  }
  return {
    ...settings,
    ...sentinelTls(settings),
    sentinels: sentinels.map((sentinel) => ({ port: 26379, ...sentinel })),
  };
}

/** ioredis needs three options for TLS through Sentinel, and uses plain text where one is missing. */
function sentinelTls({ tls, sentinelTLS, enableTLSForSentinelMode: enabled }: Settings): RedisOptions {
  const servers = REDIS_NAMES.combine({ tls }, enabled === undefined ? {} : { tls: enabled && {} }).tls;
  // Someone who gives enableTLSForSentinelMode knows all three, and may have left sentinelTLS out on purpose.
  const sentinels = sentinelTLS ?? (enabled === undefined && servers);
  return {
    tls: servers || undefined,
    sentinelTLS: sentinels || undefined,
    enableTLSForSentinelMode: !!servers,
  };
}
