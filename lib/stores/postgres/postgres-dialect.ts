import type pg from 'pg';
import { clientOf, STORE_TIMEOUT } from '../protocol.js';
import { encodeHint } from '../rules/hint.js';
import { type Dialect, STALL_LIMIT, toHex } from '../sql/dialect.js';
import { parseTable } from '../sql/options.js';
import { openPostgres } from './postgres-driver.js';

/** A refused login, and a missing database, schema, right or column. */
const WRONG_SETTING = /^(28...|3D000|3F000|42501|42703)$/;

const bytes = (hex: string): string => `decode('${hex}', 'hex')`;
const text = (ascii: string): string => `encode(${bytes(toHex(ascii))}, 'escape')`;

export const channelOf = (client: string): string => `distributed_lock_${client}`;

/** Sends `words` to one client, as an expression. */
export const notify = (client: string, ...words: string[]): string =>
  `pg_notify(${text(channelOf(client))}, ${text(words.join(' '))})`;

/** Every setting lasts one transaction and no statement is prepared, so it works through a transaction pooler. */
export function postgresDialect(config: pg.ClientConfig, tableName: string | undefined): Dialect {
  // Not by search_path, which could give two roles a table each, and so two holders.
  const { schema = 'public', name } = parseTable(tableName);
  const table = `"${schema}"."${name}"`;
  return {
    table,
    createTable: `CREATE TABLE IF NOT EXISTS ${table} (
      name bytea PRIMARY KEY,
      version bigint NOT NULL,
      state bytea NOT NULL,
      expires_at bigint NOT NULL
    )`,
    setUp: [],
    clock: '(extract(epoch FROM clock_timestamp()) * 1000000)::bigint',
    begin: `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = ${STORE_TIMEOUT}`,
    durability: (durable) => [
      durable
        ? "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') IN ('off', 'local')"
        : 'SET LOCAL synchronous_commit = off',
    ],
    stallLimit: { set: `SET LOCAL idle_in_transaction_session_timeout = ${STALL_LIMIT}`, unset: [] },
    unlessPresent: 'ON CONFLICT DO NOTHING',
    locksInOrder: false,
    bytes,
    hex: (column) => `encode(${column}, 'hex')`,
    notify: (key, hint) => notify(clientOf(hint.id), encodeHint(hint, toHex(key))),
    busySessions: (ids) => `SELECT pid FROM pg_stat_activity WHERE pid IN (${ids.join()})
      AND pid <> pg_backend_pid() AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'`,
    open: (onLost) => openPostgres(config, onLost),
    causeOf(error) {
      const { code = '', message } = error as Error & { code?: string };
      if (code === '42P01') return 'no-table';
      // pg itself refuses to log in with no password.
      return WRONG_SETTING.test(code) || message.startsWith('SASL') ? 'setting' : undefined;
    },
  };
}
