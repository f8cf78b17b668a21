import pg, { type ClientConfig, type CustomTypesConfig } from 'pg';
import { withTlsAdvice } from '../../settings/tls.js';
import type { Driver } from '../sql/dialect.js';

/** Leaves values as the server's text, whatever type parsers the app has set. */
const AS_TEXT = { getTypeParser: () => String } as unknown as CustomTypesConfig;

export function openPostgres(
  config: ClientConfig,
  onLost: (error: Error) => void,
  onNotification?: (payload: string) => void,
): Driver {
  const client = new pg.Client(config);
  client.on('error', onLost);
  client.on('notification', ({ payload = '' }) => onNotification?.(payload));
  return {
    connect: () =>
      client.connect().catch((error: unknown) => {
        throw withTlsAdvice(error, Boolean(client.ssl), 'add sslmode=verify-full to the URL');
      }),
    // pg has it from the login, but leaves it out of its types.
    id: () => (client as pg.Client & { processID: number }).processID,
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
