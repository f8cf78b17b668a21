import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis, RedisOptions, SentinelAddress } from 'ioredis';
import { toError } from '../../errors.js';
import { parseCount } from '../../option-checks.js';
import { StoreError } from '../store.js';
import { databaseOf } from './ioredis-internals.js';

/** Fetching a token may take much longer than connecting. */
const LOGIN_TIMEOUT = 10_000;

/** A `Link` does its own reconnecting and timing, and the engine its own retries: ioredis must not act behind them. */
const OWN_SETTINGS = {
  lazyConnect: true,
  retryStrategy: null,
  reconnectOnError: null,
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  enableAutoPipelining: false,
  enableReadyCheck: false,
  connectTimeout: 0,
  commandTimeout: undefined,
  socketTimeout: undefined,
  blockingTimeout: undefined,
  disconnectTimeout: 0,
  noDelay: true,
  // ioredis carries on in database 0 when its own SELECT fails.
  db: 0,
  keyPrefix: '',
  stringNumbers: false,
  readOnly: false,
  monitor: false,
  disableClientInfo: true,
  protocol: 2,
  replyMapping: 'legacy',
  // A hand-off would put another server behind a connection that we have checked.
  maintNotifications: 'disabled',
  himportFieldsets: undefined,
} satisfies RedisOptions;

type Credentials = Pick<RedisOptions, 'username' | 'password'>;

/** Gives the user name and password that are valid now. */
export type Login = () => Credentials | Promise<Credentials>;

/** Gives a `Link` its clients, not yet connected. */
export interface ClientSource {
  /** To be selected on each connection. */
  readonly db: number;
  /** `failed` is the client of the attempt before, if that led nowhere. */
  create(failed?: Redis): Promise<Redis>;
}

/** Makes clients for one address. It reads the settings of `template` each time, so it follows a changed password. */
export class ClientFactory implements ClientSource {
  constructor(
    private readonly template: Redis,
    private readonly login?: Login,
    private readonly overrides: RedisOptions = {},
    readonly db = parseCount('The Redis database', databaseOf(template), 0, 2 ** 31),
  ) {}

  get options(): RedisOptions {
    return this.template.options;
  }

  async create(): Promise<Redis> {
    const credentials = this.login && (await credentialsFrom(this.login));
    return this.template.duplicate({ ...OWN_SETTINGS, ...this.overrides, ...credentials });
  }

  /** For a server at the `host:port` that a Cluster or a Sentinel gives for it. */
  at(address: string): ClientFactory {
    const { sentinels, enableTLSForSentinelMode, tls } = this.options;
    const overrides = {
      ...this.placeOf(address),
      tls: !sentinels || enableTLSForSentinelMode ? tls : undefined,
    };
    return new ClientFactory(this.template, this.login, { ...DIRECT, ...overrides }, this.db);
  }

  /** For a Sentinel, which has a login and TLS settings of its own. */
  sentinel({ host, port = 26379, family = this.options.family }: Partial<SentinelAddress>): ClientFactory {
    const { sentinelUsername: username, sentinelPassword: password, sentinelTLS: tls } = this.options;
    const overrides = { ...DIRECT, host, port, family, username, password, tls };
    return new ClientFactory(this.template, undefined, overrides, 0);
  }

  /** Where this process reaches the server that other servers know as `address`. */
  placeOf(address: string): { host: string; port: number } {
    const { natMap } = this.options;
    const colon = address.lastIndexOf(':');
    const mapped = typeof natMap === 'function' ? natMap(address) : natMap?.[address];
    return mapped ?? { host: address.slice(0, colon), port: Number(address.slice(colon + 1)) };
  }
}

/** Makes ioredis connect to `host` and `port`, and nowhere else. */
const DIRECT = { sentinels: undefined, path: undefined } satisfies RedisOptions;

async function credentialsFrom(login: Login): Promise<Credentials> {
  const timer = new AbortController();
  const late = sleep(LOGIN_TIMEOUT, undefined, { ref: false, signal: timer.signal }).then(() => {
    throw new Error(`it gave no answer within ${LOGIN_TIMEOUT} ms`);
  });
  try {
    const { username, password } = await Promise.race([(async () => login())(), late]);
    // Without a user name of its own, the one in the settings stays.
    return username ? { username, password } : { password };
  } catch (error) {
    throw new StoreError(`The function in redis.credentials failed: ${toError(error).message}`, {
      untouched: true,
    });
  } finally {
    timer.abort();
  }
}
