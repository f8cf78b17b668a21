import type { Redis, RedisOptions } from 'ioredis';
import { parseCount } from '../../option-checks.js';
import { quietenSentinels, sentinelsAfter, sentinelSettings, sentinelsOf } from './sentinel-clients.js';
import { ignoreRepeatedSocketErrors } from './socket-errors.js';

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

/** Makes clients, not yet connected, for one server or for whichever one Sentinel names. */
export interface ClientFactory {
  /** To be selected on each connection. */
  readonly db: number;
  /**
   * `watchFailover`: the connection ends as soon as a Sentinel announces another primary.
   * `failed`: the client of the attempt before, if that led nowhere.
   */
  create(watchFailover: boolean, failed?: Redis): Redis;
}

/** Copies the settings of `template`, which is neither used nor changed. */
export function clientsLike(template: Redis, overrides?: RedisOptions): ClientFactory {
  const { options, condition } = template;
  // The other connections ask the same Sentinel as this one, so that all reach one server.
  let watcher: Redis | undefined;
  return {
    db: parseCount('The Redis database', condition?.select ?? options.db ?? 0, 0, 2 ** 31),
    create(watchFailover, failed) {
      const client = template.duplicate({
        ...OWN_SETTINGS,
        ...sentinelSettings(sentinelsAfter(failed) ?? sentinelsOf(watcher) ?? options.sentinels),
        ...overrides,
        failoverDetector: watchFailover,
      });
      ignoreRepeatedSocketErrors(client);
      quietenSentinels(client);
      if (watchFailover) watcher = client;
      return client;
    },
  };
}
