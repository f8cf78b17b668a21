import pg, { type ClientConfig, type CustomTypesConfig, type Pool } from 'pg';
import type { Driver } from '../sql/dialect.js';
import { noDatabase, parseUrl } from '../sql/options.js';

/** A URL, pg's connection options, or the app's own pool, whose settings are copied. */
export type PostgresSource = string | ClientConfig | Pool;

/** Leaves values as the server's text, whatever type parsers the app has set. */
const AS_TEXT = { getTypeParser: () => String } as unknown as CustomTypesConfig;

export function clientConfig(source: PostgresSource): ClientConfig {
  // By shape, since the pool may come from another copy of pg.
  const isPool = typeof source === 'object' && 'totalCount' in source;
  const config: ClientConfig =
    typeof source === 'string'
      ? { connectionString: parseUrl(source, ['postgres', 'postgresql']) }
      : isPool
        ? source.options
        : source;
  if (!isPool && (!(config.connectionString || config.host) || 'query' in config)) {
    throw noDatabase('PostgresLockStore', 'postgres');
  }
  // A pool hides its password from a spread.
  return { fallback_application_name: 'distributed-lock', ...config, password: config.password };
}

export function openPostgres(
  config: ClientConfig,
  onLost: (error: Error) => void,
  onNotification?: (payload: string) => void,
): Driver {
  const client = new pg.Client(config);
  client.on('error', onLost);
  client.on('notification', ({ payload = '' }) => onNotification?.(payload));
  return {
    connect: () => client.connect(),
    async run(text) {
      // With several statements there are several results.
      const results = [await client.query<string[]>({ text, rowMode: 'array', types: AS_TEXT })].flat();
      return results.filter(({ command }) => command === 'SELECT').map(({ rows }) => rows);
    },
    destroy() {
      client.end().catch(() => undefined);
      client.connection.stream.destroy();
    },
  };
}
