import { unescape } from 'node:querystring';
import type { ConnectionOptions } from 'node:tls';
import { LockUsageError } from '../../errors.js';
import { checkOptionNames } from '../../option-checks.js';

export interface EtcdLockStoreOptions {
  /** For a cluster with authentication. It may also be part of an endpoint's URL. */
  username?: string | undefined;
  password?: string | undefined;
  /** For `https` endpoints: `ca`, `cert`, `key` and whatever else `tls.connect` takes. */
  tls?: ConnectionOptions | undefined;
}

export interface EtcdSettings {
  /** Origins, without credentials. */
  readonly endpoints: readonly string[];
  readonly user: { name: string; password: string } | undefined;
  readonly tls: ConnectionOptions | undefined;
}

export function readSettings(endpoints: unknown, options: EtcdLockStoreOptions): EtcdSettings {
  checkOptionNames('EtcdLockStore', options, ['username', 'password', 'tls']);
  const { tls } = options;
  const urls = [endpoints]
    .flat()
    .flatMap((each) => (typeof each === 'string' ? each.split(',') : []))
    .filter((text) => text.trim() !== '')
    .map((text) => readEndpoint(text.trim(), tls ? 'https' : 'http'));
  if (urls.length === 0) {
    throw new LockUsageError(
      "EtcdLockStore needs an endpoint such as 'http://host:2379'. Check that the environment variable is set.",
    );
  }
  if (urls.some(({ protocol }) => protocol !== (tls ? 'https:' : urls[0]?.protocol)))
    throw new LockUsageError('With the tls option or one https endpoint, every etcd endpoint must be https.');

  const named = urls.find(({ username }) => username);
  const name = options.username?.trim() || unescape(named?.username ?? '');
  const password = options.password ?? unescape(named?.password ?? '');
  if (password && !name) throw new LockUsageError('EtcdLockStore was given a password, but no username.');
  return { endpoints: urls.map(({ origin }) => origin), user: name ? { name, password } : undefined, tls };
}

function readEndpoint(text: string, scheme: string): URL {
  const full = text.includes('://') ? text : `${scheme}://${text}${/:\d+\/?$/.test(text) ? '' : ':2379'}`;
  const url = URL.canParse(full) ? new URL(full) : undefined;
  if (url && /^https?:$/.test(url.protocol) && url.pathname + url.search + url.hash === '/') return url;
  // The text is not repeated: it may hold a password.
  throw new LockUsageError(
    'An etcd endpoint must be written as http[s]://[user:password@]host:port, with the password percent-encoded.',
  );
}
