import { checkOptionNames, parseFlag } from '../../option-checks.js';
import { type PostgresSource, readPostgresSettings } from '../../settings/postgres.js';
import { SqlConnection } from '../sql/sql-connection.js';
import type { LockStore, StoreConnection, StoreContext } from '../store.js';
import { ListeningConnection } from './listening-connection.js';
import { postgresDialect } from './postgres-dialect.js';

export interface PostgresLockStoreOptions {
  /** `name` or `schema.name`. It is created if it is missing. Default: `'public.distributed_locks'`. */
  table?: string | undefined;
  /**
   * With `false` the store polls instead of using LISTEN, which a transaction pooler cannot serve.
   * Default: `true`, unless the URL has `pgbouncer=true`.
   */
  listen?: boolean | undefined;
}

/**
 * Keeps locks in a PostgreSQL table, over at most four connections of its own however many locks are held.
 *
 * @example
 * DistributedLockModule.forRoot({ store: new PostgresLockStore(process.env.DATABASE_URL) })
 */
export class PostgresLockStore implements LockStore {
  /** A closure, so that logging the store shows no password. */
  readonly connect: (context: StoreContext) => StoreConnection;

  /** Throws if `source` is `undefined`, as an unset environment variable is. */
  constructor(
    source: PostgresSource | undefined,
    options: PostgresLockStoreOptions = {},
    /** @internal */
    { createsTable } = { createsTable: true },
  ) {
    checkOptionNames('PostgresLockStore', options, ['table', 'listen']);
    const { config, pooled } = readPostgresSettings(source);
    const dialect = {
      ...postgresDialect(config, options.table),
      ...(!createsTable && { createTable: undefined }),
    };
    this.connect = parseFlag('listen', options.listen ?? !pooled)
      ? (context) => new ListeningConnection(dialect, context, config)
      : (context) => new SqlConnection(dialect, context);
  }
}
