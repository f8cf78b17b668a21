import type mysql from 'mysql2';
import { type Dialect, STALL_LIMIT } from '../sql/dialect.js';
import { parseTable } from '../sql/options.js';
import { openMysql } from './mysql-driver.js';

/** A refused login, and a missing database, right or column. */
const WRONG_SETTING = new Set([1044, 1045, 1046, 1049, 1054, 1130, 1142, 1143, 1698, 3159]);
/** mysql2 itself refuses a way of logging in that its options do not allow. */
const REFUSED_BY_CLIENT = new Set(['AUTH_SWITCH_PLUGIN_ERROR', 'PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED']);
const NO_SUCH_TABLE = 1146;

export function mysqlDialect(options: mysql.ConnectionOptions, tableName: string | undefined): Dialect {
  const { schema, name } = parseTable(tableName);
  const table = schema ? `\`${schema}\`.\`${name}\`` : `\`${name}\``;
  return {
    table,
    // Binary columns have no collation and no padding, so names compare exactly.
    createTable: `CREATE TABLE IF NOT EXISTS ${table} (
      name VARBINARY(1200) PRIMARY KEY,
      version BIGINT NOT NULL,
      state LONGBLOB NOT NULL,
      expires_at BIGINT NOT NULL
    ) ENGINE = InnoDB ROW_FORMAT = DYNAMIC`,
    setUp: [
      // Also spares the gap locks on which inserts would deadlock.
      'SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED',
      `SET SESSION autocommit = 1, sql_mode = 'STRICT_ALL_TABLES', innodb_lock_wait_timeout = 2,
        lock_wait_timeout = 2, net_read_timeout = 2, net_write_timeout = 2`,
    ],
    clock: "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))",
    begin: 'START TRANSACTION',
    // It is a setting of the server, which a session cannot change.
    durability: () => [],
    stallLimit: {
      set: `SET SESSION wait_timeout = ${STALL_LIMIT / 1000}`,
      unset: ['SET SESSION wait_timeout = DEFAULT'],
    },
    unlessPresent: 'ON DUPLICATE KEY UPDATE version = version',
    locksInOrder: true,
    bytes: (hex) => `x'${hex}'`,
    hex: (column) => `LOWER(HEX(${column}))`,
    busySessions: (ids) => `SELECT id FROM information_schema.processlist WHERE id IN (${ids.join()})
      AND id <> CONNECTION_ID() AND command <> 'Sleep'`,
    open: (onLost) => openMysql(options, onLost),
    causeOf(error) {
      const { errno = 0, code } = error as mysql.QueryError;
      if (errno === NO_SUCH_TABLE) return 'no-table';
      return WRONG_SETTING.has(errno) || REFUSED_BY_CLIENT.has(code) ? 'setting' : undefined;
    },
  };
}
