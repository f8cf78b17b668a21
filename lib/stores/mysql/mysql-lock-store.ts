import { checkOptionNames } from '../../option-checks.js';
import { type MysqlSource, readMysqlSettings } from '../../settings/mysql.js';
import { SqlConnection } from '../sql/sql-connection.js';
import type { LockStore, StoreConnection, StoreContext } from '../store.js';
import { mysqlDialect } from './mysql-dialect.js';

export interface MysqlLockStoreOptions {
  /** `name` or `database.name`. It is created if it is missing. Default: `'distributed_locks'`. */
  table?: string | undefined;
}

/**
 * Keeps locks in a MySQL or MariaDB table, over at most three connections of its own however many locks are held.
 *
 * @example
 * DistributedLockModule.forRoot({ store: new MysqlLockStore(process.env.DATABASE_URL) })
 */
export class MysqlLockStore implements LockStore {
  /** A closure, so that logging the store shows no password. */
  readonly connect: (context: StoreContext) => StoreConnection;

  /** Throws if `source` is `undefined`, as an unset environment variable is. */
  constructor(
    source: MysqlSource | undefined,
    options: MysqlLockStoreOptions = {},
    /** @internal */
    { createsTable } = { createsTable: true },
  ) {
    checkOptionNames('MysqlLockStore', options, ['table']);
    const dialect = {
      ...mysqlDialect(readMysqlSettings(source), options.table),
      ...(!createsTable && { createTable: undefined }),
    };
    this.connect = (context) => new SqlConnection(dialect, context);
  }
}
