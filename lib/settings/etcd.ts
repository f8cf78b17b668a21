import { isIPv6 } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { LockUsageError } from '../errors.js';
import { checkOptionNames } from '../option-checks.js';
import { type ConnectionUrl, readUrls } from './connection-url.js';
import * as read from './named-settings.js';
import { readTls } from './tls.js';

export interface EtcdLockStoreOptions {
  /** For a cluster with authentication. It may also be part of an endpoint's URL. */
  username?: string | undefined;
  password?: string | undefined;
  /** For `https` endpoints: `true`, or `ca`, `cert`, `key` and whatever else `tls.connect` takes. */
  tls?: boolean | ConnectionOptions | undefined;
}

export interface EtcdSettings {
  /** Origins, without credentials. */
  readonly endpoints: readonly string[];
  readonly user: { name: string; password: string } | undefined;
  readonly tls: ConnectionOptions | undefined;
}

const USAGE = 'An etcd endpoint must be written as http[s]://[user:password@]host:port.';

const names = new read.NamedSettings('EtcdLockStore', {
  username: read.text('username'),
  password: read.password('password'),
  tls: (value, label) => ({ tls: readTls(value, label) }),
});

export function readEtcdSettings(endpoints: unknown, options: EtcdLockStoreOptions): EtcdSettings {
  checkOptionNames('EtcdLockStore', options, ['username', 'password', 'tls']);
  const urls = [endpoints].flat().flatMap((each) => (typeof each === 'string' ? readUrls(each, USAGE) : []));
  if (urls.length === 0) {
    throw new LockUsageError(
      "EtcdLockStore needs an endpoint such as 'http://host:2379'. Check that the environment variable is set.",
    );
  }
  const { username, password, tls } = names.combine(
    names.readOptions(options),
    ...urls.map(({ username, password }) => names.readOptions({ username, password })),
  ) as { username?: string; password?: string; tls?: ConnectionOptions | false };
  if (password && !username) throw new LockUsageError('EtcdLockStore was given a password, but no username.');

  const secure = Boolean(tls) || urls.some(({ scheme }) => scheme === 'https');
  const origins = urls.map((url) => originOf(url, secure ? 'https' : 'http'));
  if (secure && (tls === false || origins.some((origin) => origin.startsWith('http:')))) {
    throw new LockUsageError(
      'With the tls option or one https endpoint, every etcd endpoint must be https, and tls must not be false.',
    );
  }
  return {
    endpoints: origins,
    user: username ? { name: username, password: password ?? '' } : undefined,
    tls: tls || undefined,
  };
}

function originOf({ scheme, host, port, path, parameters }: ConnectionUrl, usualScheme: string): string {
  // A URL with a scheme and no port may lead to a proxy on the scheme's own port.
  const origin = `${scheme || usualScheme}://${isIPv6(host) ? `[${host}]` : host}:${port || (scheme ? '' : 2379)}`;
  const isPlain = /^(https?)?$/.test(scheme) && host !== '' && path === '' && parameters.length === 0;
  if (isPlain && URL.canParse(origin)) return new URL(origin).origin;
  throw new LockUsageError(USAGE);
}
