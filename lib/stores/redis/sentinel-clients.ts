import type { Redis, RedisOptions, SentinelAddress } from 'ioredis';
import { ignoreRepeatedSocketErrors } from './socket-errors.js';

/** A silent Sentinel is passed over after this long. */
const SENTINEL_TIMEOUT = 750;
/** ioredis would stay deaf to a restarted Sentinel for a minute. */
const SENTINEL_RETRY = 1000;

type Sentinels = RedisOptions['sentinels'];

/** The part of ioredis 5 and 6 that talks to Sentinels. It has no public way to what is needed here. */
interface SentinelConnector {
  /** Those that it was given or told of, the last one that answered first, and how many it has asked since. */
  sentinelIterator?: { sentinels?: Sentinels; cursor?: number };
  failoverDetector?: { cleanup(): void } | null;
  connectToSentinel?: (address: SentinelAddress, options?: RedisOptions) => Redis;
}

function connectorOf(client: Redis | undefined): SentinelConnector | undefined {
  return (client as { connector?: SentinelConnector } | undefined)?.connector;
}

/** The Sentinels that `client` knows, which may be more than it was given. */
export function sentinelsOf(client: Redis | undefined): Sentinels {
  return connectorOf(client)?.sentinelIterator?.sentinels;
}

/** The same, with those last that `failed` got nowhere with: they may be silent, or name a dead primary. */
export function sentinelsAfter(failed: Redis | undefined): Sentinels {
  const { sentinels, cursor = 0 } = connectorOf(failed)?.sentinelIterator ?? {};
  // The last of several may only have run out of time.
  const passed = Math.max(cursor - 1, 1);
  return sentinels && [...sentinels.slice(passed), ...sentinels.slice(0, passed)];
}

export function sentinelSettings(sentinels: Sentinels): RedisOptions {
  return {
    role: 'master',
    sentinels,
    sentinelCommandTimeout: SENTINEL_TIMEOUT,
    sentinelRetryStrategy: () => null,
    sentinelReconnectStrategy: () => SENTINEL_RETRY,
  };
}

/** Keeps the connections that `client` opens to Sentinels from printing errors, and from outliving it. */
export function quietenSentinels(client: Redis): void {
  const connector = connectorOf(client);
  const connect = connector?.connectToSentinel?.bind(connector);
  if (!connector || !connect) return;
  // ioredis 5 starts to watch for failovers when the socket connects, even after `disconnect`.
  client.once('end', () => connector.failoverDetector?.cleanup());
  connector.connectToSentinel = (address, options) => {
    const sentinel = connect(address, { ...options, lazyConnect: true, disconnectTimeout: 0 });
    ignoreRepeatedSocketErrors(sentinel);
    return sentinel.on('error', () => undefined);
  };
}
