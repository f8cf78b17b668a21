import type { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import { LockUsageError } from '../errors.js';
import { checkOptionNames } from '../option-checks.js';
import { readUrls } from './connection-url.js';
import { unquote } from './text.js';

/** A client made by `createClient` of node-zookeeper-client. */
export interface ZookeeperClient {
  getSessionId(): unknown;
}

export interface ZookeeperLockStoreOptions {
  /** For `digest` authentication. The nodes that the store creates are then closed to other users. */
  username?: string | undefined;
  password?: string | undefined;
}

export interface ZookeeperSettings {
  /** Each as `host:port`. */
  readonly servers: readonly string[];
  /** Empty, or a path. */
  readonly chroot: string;
  readonly credentials: readonly { scheme: string; auth: Buffer }[];
}

/** The inside of a client. The library has no other way to read its settings, or to drop a dead connection. */
export interface ConnectionManager extends EventEmitter, Pick<ZookeeperSettings, 'credentials'> {
  servers: { host: string; port: string | number }[];
  chrootPath?: string;
  socket?: Socket;
  connect(): void;
}

const USAGE =
  "ZookeeperLockStore needs servers written as 'host:2181,host:2181[/chroot]', or a client of " +
  'node-zookeeper-client. Check that the environment variable is set. Credentials go in the options, and the ' +
  'client has no TLS.';

export function managerOf(client: unknown): ConnectionManager | undefined {
  return (client as { connectionManager?: ConnectionManager } | null | undefined)?.connectionManager;
}

export function readZookeeperSettings(
  source: unknown,
  options: ZookeeperLockStoreOptions,
): ZookeeperSettings {
  checkOptionNames('ZookeeperLockStore', options, ['username', 'password']);
  const username = options.username?.trim();
  if (Boolean(username) !== Boolean(options.password))
    throw new LockUsageError('ZookeeperLockStore needs both username and password, or neither.');
  const digest = username ? [{ scheme: 'digest', auth: Buffer.from(`${username}:${options.password}`) }] : [];

  const manager = managerOf(source);
  if (!manager) return { ...readConnectionString(source), credentials: digest };
  return {
    servers: manager.servers.map(({ host, port }) => `${host.trim()}:${port}`),
    chroot: manager.chrootPath ?? '',
    // The app may authenticate its client after it has made the store.
    get credentials() {
      return [...manager.credentials, ...digest];
    },
  };
}

function readConnectionString(source: unknown): Pick<ZookeeperSettings, 'servers' | 'chroot'> {
  const text = typeof source === 'string' ? unquote(source).replace(/^(zk|zookeeper):\/\//i, '') : '';
  // The chroot is a path of ZooKeeper, not of a URL: nothing in it is escaped.
  const [hosts = '', ...path] = text.replace(/\/$/, '').split('/');
  const isMalformed = /[@?]/.test(text) || path.some((part) => /^\.{0,2}$|\p{C}/u.test(part));
  const urls = isMalformed ? [] : readUrls(hosts, USAGE);
  // The client cannot read an IPv6 address.
  if (urls.length === 0 || urls.some(({ host }) => !/^[\w.-]+$/.test(host))) throw new LockUsageError(USAGE);
  return {
    servers: urls.map(({ host, port }) => `${host}:${port || 2181}`),
    chroot: path.map((part) => `/${part}`).join(''),
  };
}
