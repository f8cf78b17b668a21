import type { Redis, RedisOptions, SentinelAddress } from 'ioredis';

/** A silent Sentinel is passed over after this long. */
const SENTINEL_TIMEOUT = 750;
/** ioredis would stay deaf to a restarted Sentinel for a minute. */
const SENTINEL_RETRY = 1000;

/** The part of ioredis 5 and 6 that talks to Sentinels. It has no public way to what is needed here. */
interface SentinelConnector {
  /** Those that it was given or told of, the last one that answered first. */
  sentinelIterator?: { sentinels?: Partial<SentinelAddress>[] };
  connectToSentinel?: (address: SentinelAddress, options?: RedisOptions) => Redis;
}

function connectorOf(client: Redis | undefined): SentinelConnector | undefined {
  return (client as { connector?: SentinelConnector } | undefined)?.connector;
}

/** Settings by which a new client carries on from `previous`, which may know more Sentinels than `options` list. */
export function sentinelSettings(options: RedisOptions, previous: Redis | undefined): RedisOptions {
  return {
    role: 'master',
    sentinels: connectorOf(previous)?.sentinelIterator?.sentinels ?? options.sentinels,
    sentinelCommandTimeout: SENTINEL_TIMEOUT,
    sentinelRetryStrategy: () => null,
    sentinelReconnectStrategy: () => SENTINEL_RETRY,
  };
}

/** Keeps the connections that `client` opens to Sentinels from printing errors, and from outliving it by seconds. */
export function quietenSentinels(client: Redis): void {
  const connector = connectorOf(client);
  const connect = connector?.connectToSentinel?.bind(connector);
  if (!connector || !connect) return;
  connector.connectToSentinel = (address, options) =>
    connect(address, { ...options, disconnectTimeout: 0 }).on('error', () => undefined);
}
