import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PostgresLockStore } from 'nestjs-distributed-lock/postgres';
import { Client, Pool } from 'pg';
import { postgresDialect } from '../../lib/stores/postgres/postgres-dialect.js';
import { useChildren } from '../support/child.js';
import { freePort, startProcess } from '../support/server-process.js';
import { until } from '../support/wait.js';
import { findOrInstall } from './support/install.js';
import { usePostgres } from './support/postgres-server.js';
import { serverFolder } from './support/server-folder.js';
import { sellOut, STOCK } from './support/shop.js';
import { acquire, release, type SqlDatabase, useSqlBench } from './support/sql-bench.js';
import { describeSqlCosts } from './support/sql-costs.js';
import { describeSqlFaults } from './support/sql-faults.js';
import { describeSqlSetUp } from './support/sql-set-up.js';
import { describeStore } from './support/store-suite.js';
import { describeTrouble } from './support/trouble-suite.js';

const pgbouncer = findOrInstall({ name: 'pgbouncer', apt: ['pgbouncer'], conda: ['pgbouncer'] });
const storeModule = join(__dirname, 'postgres.store.ts');

// Defaults that the store must not depend on. With the first two, a crash loses the last 10 s of commits.
const server = usePostgres(
  'synchronous_commit=off',
  'wal_writer_delay=10s',
  'default_transaction_isolation=serializable',
  'standard_conforming_strings=off',
  'timezone=Asia/Tokyo',
);

async function restart() {
  await server().kill();
  await server().resume();
}

describeStore('PostgresLockStore', {
  module: storeModule,
  settings: () => ({ source: server().url }),
  restart,
});

const database: SqlDatabase = {
  Store: PostgresLockStore,
  server,
  dialect: (table) => postgresDialect({ connectionString: server().url }, table),
  heading: 'PostgreSQL',
  async createUser(name) {
    await server().query(`CREATE USER ${name} PASSWORD 'hunter2'`);
    return name;
  },
  createPool() {
    const login = {
      host: '127.0.0.1',
      port: server().port,
      user: 'admin',
      password: 'secret',
      database: 'postgres',
    };
    const settings = { types: { getTypeParser: () => () => 'mangled' }, options: '-c search_path=elsewhere' };
    const pool = new Pool({ ...login, max: 1, ...settings });
    return { source: pool, borrow: () => pool.connect(), end: () => pool.end() };
  },
  deadlocks: async () =>
    Number((await server().query('SELECT sum(deadlocks) AS n FROM pg_stat_database'))[0].n),
  maxConnections: 4,
  connectionsOf: async (user) =>
    (await server().query('SELECT FROM pg_stat_activity WHERE usename = $1', [user])).length,
  stalls: {
    async 'the table is locked'() {
      const client = new Client(server().url);
      await client.connect();
      await client.query('BEGIN; LOCK TABLE distributed_locks');
      return () => client.end();
    },
    async 'a synchronous standby is down'() {
      const waitFor = async (standby: string) => {
        await server().query(`ALTER SYSTEM SET synchronous_standby_names = '${standby}'`);
        await server().query('SELECT pg_reload_conf()');
      };
      await waitFor('absent');
      return () => waitFor('');
    },
  },
  setReadOnly: (readOnly) =>
    server().query(`ALTER ROLE reader SET default_transaction_read_only = ${readOnly}`),
};
describeSqlSetUp(database);
describeSqlFaults(database);
describeSqlCosts(database);
describeTrouble({
  entry: 'postgres',
  storeClass: 'PostgresLockStore',
  port: () => server().port,
  address: (port) => server().url.replace(`:${server().port}/`, `:${port}/`),
  write: /CASE name/,
  documents: async (prefix) =>
    (
      await server().query('SELECT FROM distributed_locks WHERE position($1 in name) = 1', [
        Buffer.from(prefix),
      ])
    ).length,
});

describe('PostgresLockStore', () => {
  const bench = useSqlBench(database);
  const startChild = useChildren();
  const called = (mock, times = 1) => until(() => mock.mock.calls.length >= times, 20_000);

  it('oversells in the shop of these tests when the lock is left out', async () => {
    const shop = { module: storeModule, settings: { source: server().url }, locked: false };
    expect((await sellOut(startChild, shop)).sold).toBeGreaterThan(STOCK);
  });

  it('keeps a grant made just before a crash, though the server does not wait for its log', async () => {
    const [grant] = await bench.connection('a').send(acquire('k', 'a.1'));
    await restart();
    expect(await bench.connection('b').send({ type: 'inspect', key: 'k' })).toMatchObject([
      { holders: [{ token: grant['token'] }] },
    ]);
  });

  it('hears hints by LISTEN, and listens anew when that connection goes silent', async () => {
    const { proxy, url } = await bench.proxy();
    const [a, b] = [bench.connection('a'), bench.connection('b', url)];
    await called(b.listener.resumed);
    for (const each of proxy.connections) if (each.sent.includes('LISTEN')) each.silence();
    await called(b.listener.resumed, 2);

    await a.send(acquire('k', 'a.1'));
    await b.send(acquire('k', 'b.1'));
    // So that it cannot have polled.
    proxy.silence(({ sent }) => !sent.includes('LISTEN'));
    await a.send(release('k', 'a.1'), { type: 'revoke', key: 'k', id: 'b.1' });
    await called(b.listener.revoked);
    expect(b.listener.wake.mock.calls).toEqual([['k', 'b.1']]);
  });

  it('keeps its table in the schema that it is given', async () => {
    await server().query('CREATE SCHEMA "Billing"');
    await bench.engine(server().url, { table: 'Billing.locks' }).withLock('k', async () => {
      expect(await server().query('SELECT FROM "Billing".locks')).toHaveLength(1);
    });
  });

  it.each([true, false])(
    'excludes and wakes through a transaction pooler, with listen: %s',
    async (listen) => {
      const [folder, port] = [serverFolder('pgbouncer'), await freePort()];
      bench.later(() => rmSync(folder.cwd, { recursive: true }));
      const settings = [
        '[databases]',
        `postgres = host=127.0.0.1 port=${server().port} user=admin password=secret`,
        '[pgbouncer]',
        ...['listen_addr = 127.0.0.1', `listen_port = ${port}`, 'unix_socket_dir =', 'auth_type = any'],
        ...['pool_mode = transaction', 'default_pool_size = 2', 'server_round_robin = 1'],
      ];
      writeFileSync(join(folder.cwd, 'pgbouncer.ini'), `${settings.join('\n')}\n`, { mode: 0o644 });
      const pooler = await startProcess(pgbouncer, ['pgbouncer.ini'], /process up/, folder);
      bench.later(() => pooler.stop());

      const url = `postgres://admin@127.0.0.1:${port}/postgres`;
      const [a, b] = ['a', 'b'].map((client) => bench.connection(client, url, { listen }));
      expect(await a.send(acquire('k', 'a.1'))).toMatchObject([{ granted: true }]);
      expect(await b.send(acquire('k', 'b.1'))).toMatchObject([{ granted: false }]);
      await a.send(release('k', 'a.1'));
      await called(b.listener.wake);
      expect(await b.send(acquire('k', 'b.1'))).toMatchObject([{ granted: true }]);
    },
  );
});
