import type { Redis, RedisOptions, SentinelAddress } from 'ioredis';
import { parseCount } from '../../option-checks.js';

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
  role: 'master',
  sentinelRetryStrategy: () => null,
} satisfies RedisOptions;

/** A silent Sentinel is passed over after this long. */
const SENTINEL_TIMEOUT = 750;

/** Makes clients, not yet connected, for one server or for whichever one Sentinel names. */
export interface ClientFactory {
  /** To be selected on each connection. */
  readonly db: number;
  /** `watchFailover`: the connection ends as soon as a Sentinel announces another primary. */
  create(watchFailover: boolean): Redis;
}

/** Where ioredis lists the Sentinels that it has been given or told of, the last one that answered first. */
interface SentinelClient {
  connector?: { sentinelIterator?: { sentinels?: Partial<SentinelAddress>[] } };
}

/** Copies the settings of `template`, which is neither used nor changed. */
export function clientsLike(template: Redis, overrides?: RedisOptions): ClientFactory {
  const { options, condition } = template;
  let latest: Redis | undefined;
  return {
    db: parseCount('The Redis database', condition?.select ?? options.db ?? 0, 0, 2 ** 31),
    create(watchFailover) {
      const known = (latest as SentinelClient | undefined)?.connector?.sentinelIterator?.sentinels;
      return (latest = template.duplicate({
        ...OWN_SETTINGS,
        ...overrides,
        sentinels: known ?? options.sentinels,
        sentinelCommandTimeout: Math.min(options.sentinelCommandTimeout ?? Infinity, SENTINEL_TIMEOUT),
        failoverDetector: watchFailover,
      }));
    },
  };
}
