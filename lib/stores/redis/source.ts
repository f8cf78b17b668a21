import { Redis, type RedisOptions } from 'ioredis';
import { LockUsageError } from '../../errors.js';
import { STORE_TIMEOUT } from '../protocol.js';

/** A URL, ioredis options, or the app's own client, whose settings are copied. */
export type RedisSource = string | RedisOptions | Redis;

/** A `Link` does its own reconnecting, and the engine its own retries: ioredis must not resend behind them. */
const OWN_SETTINGS = {
  lazyConnect: true,
  retryStrategy: null,
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  enableAutoPipelining: false,
  enableReadyCheck: false,
  reconnectOnError: null,
  commandTimeout: undefined,
  connectTimeout: STORE_TIMEOUT,
  disconnectTimeout: 0,
  stringNumbers: false,
  keyPrefix: '',
} satisfies RedisOptions;

/** Opens connections to the server that the user named. */
export interface ClientFactory {
  /** ioredis's `keyPrefix`. We apply it ourselves, since ioredis leaves it off channels and patterns. */
  readonly keyPrefix: string;
  create(): Redis;
}

export function clientFactory(source: RedisSource): ClientFactory {
  const template = isClient(source) ? source : templateFor(source);
  return { keyPrefix: template.options.keyPrefix ?? '', create: () => template.duplicate(OWN_SETTINGS) };
}

/** By shape, since the app's client may come from another copy of ioredis. */
function isClient(source: unknown): source is Redis {
  return typeof (source as Partial<Redis> | null | undefined)?.duplicate === 'function';
}

/** A client that never connects: it only holds the settings as ioredis reads them. */
function templateFor(source: string | RedisOptions): Redis {
  if (typeof source === 'string') {
    const url = source.trim().replace(/^rediss?:/i, (scheme) => scheme.toLowerCase());
    if (/^rediss?:\/\/./.test(url) && URL.canParse(url)) return new Redis(url, { lazyConnect: true });
    // The text is not repeated: it may hold a password.
    throw new LockUsageError('redis is not a Redis URL. Write it as redis://[user:password@]host:port[/db].');
  }
  const { host, path, sentinels } = (source as RedisOptions | null | undefined) ?? {};
  if (!host && !path && !sentinels) {
    throw new LockUsageError(
      'redis names no server. Give a URL, ioredis options with a host, or your own client. ' +
        'There is no default, because localhost would give each replica a lock of its own.',
    );
  }
  return new Redis({ ...source, lazyConnect: true });
}
