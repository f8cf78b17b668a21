import { join } from 'node:path';
import { createConnection, createPool } from 'mysql2/promise';
import { MysqlLockStore } from 'nestjs-distributed-lock/mysql';
import { readMysqlSettings } from '../../lib/settings/mysql.js';
import { mysqlDialect } from '../../lib/stores/mysql/mysql-dialect.js';
import { useMysql } from './support/mysql-server.js';
import { type SqlDatabase, useSqlBench } from './support/sql-bench.js';
import { describeSqlCosts } from './support/sql-costs.js';
import { describeSqlFaults } from './support/sql-faults.js';
import { describeSqlSetUp } from './support/sql-set-up.js';
import { describeStore } from './support/store-suite.js';
import { describeTrouble } from './support/trouble-suite.js';

// Defaults that the store must not depend on.
const server = useMysql(
  '--autocommit=0',
  '--character-set-server=latin1',
  '--default-storage-engine=MyISAM',
  '--default-time-zone=+09:00',
  '--sql-mode=ANSI,NO_BACKSLASH_ESCAPES',
  '--transaction-isolation=SERIALIZABLE',
);

describeStore('MysqlLockStore', {
  module: join(__dirname, 'mysql.store.ts'),
  settings: () => ({ source: server().url }),
  async restart() {
    await server().kill();
    await server().resume();
  },
});

const database: SqlDatabase = {
  Store: MysqlLockStore,
  server,
  dialect: (table) => mysqlDialect(readMysqlSettings(server().url), table),
  heading: 'MySQL and MariaDB',
  async createUser(name) {
    await server().query(`CREATE USER ${name} IDENTIFIED BY 'hunter2'`);
    return name;
  },
  createPool() {
    const settings = {
      nestTables: true,
      namedPlaceholders: true,
      typeCast: () => 'mangled',
      charset: 'latin1',
    };
    const pool = createPool({ uri: server().url, connectionLimit: 1, ...settings });
    return { source: pool, borrow: () => pool.getConnection(), end: () => pool.end() };
  },
  async deadlocks() {
    const metric = "SELECT count AS n FROM information_schema.innodb_metrics WHERE name = 'lock_deadlocks'";
    return Number((await server().query(metric))[0].n);
  },
  maxConnections: 3,
  connectionsOf: async (user) =>
    (await server().query(`SELECT id FROM information_schema.processlist WHERE user = '${user}'`)).length,
  stalls: {
    async 'the table is locked'() {
      const connection = await createConnection(server().url);
      await connection.query('LOCK TABLES distributed_locks WRITE');
      return () => connection.end();
    },
    // As a commit does that waits for a replica: no timeout ends it, and it does not notice a closed socket.
    async 'writes hang'() {
      const connection = await createConnection(server().url);
      const spin = "WHILE IS_USED_LOCK('hang') DO DO SLEEP(0.05); END WHILE";
      await connection.query(
        `CREATE TRIGGER hang BEFORE UPDATE ON distributed_locks FOR EACH ROW BEGIN ${spin}; END`,
      );
      await connection.query("DO GET_LOCK('hang', 0)");
      return () => connection.end().then(() => server().query('DROP TRIGGER hang'));
    },
  },
  setReadOnly: (readOnly) => server().query(`SET GLOBAL read_only = ${readOnly}`),
};
describeSqlSetUp(database);
describeSqlFaults(database);
describeSqlCosts(database);
describeTrouble({
  entry: 'mysql',
  storeClass: 'MysqlLockStore',
  port: () => server().port,
  address: (port) => server().url.replace(`:${server().port}/`, `:${port}/`),
  write: /CASE name/,
  documents: async (prefix) =>
    (await server().query(`SELECT 1 FROM distributed_locks WHERE name LIKE '${prefix}%'`)).length,
});

describe('MysqlLockStore', () => {
  const bench = useSqlBench(database);

  it('takes a callback pool, and a table named with its database', async () => {
    const { pool } = createPool(server().url.replace('/app', '/mysql'));
    bench.later(() => new Promise((resolve) => pool.end(resolve)));
    const lock = await bench.engine(pool, { table: 'app.distributed_locks' }).acquire('k');
    expect(await bench.engine().tryAcquire('k')).toBeNull();
    await lock.release();
  });
});
