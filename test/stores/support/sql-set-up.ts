import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { sleep } from '../../support/wait.js';
import { type SqlDatabase, unique, useSqlBench } from './sql-bench.js';

export function describeSqlSetUp(database: SqlDatabase) {
  const { Store, server } = database;

  describe(`${Store.name} as people set it up`, () => {
    const bench = useSqlBench(database);
    const urlOf = (user: string, password = 'hunter2') =>
      server().url.replace('admin:secret', `${user}:${password}`);

    /** A call that would wait for ever ends only if the failure is permanent. */
    async function expectRefusal(engine, reason: RegExp) {
      const error = await engine.acquire('private-key', { wait: Infinity }).catch((thrown) => thrown);
      expect(error).toMatchObject({ code: 'LOCK_UNAVAILABLE', message: expect.stringMatching(reason) });
      expect(inspect(error.cause, { depth: 9 })).not.toMatch(/hunter|secret|private-key/);
    }

    it('creates its table once when replicas race', async () => {
      for (const table of [1, 2, 3].map(() => unique('race'))) {
        const replicas = ['a', 'b', 'c', 'd'].map((client) =>
          bench.connection(client, server().url, { table }),
        );
        await Promise.all(replicas.map(({ ping }) => ping()));
        expect(await server().query(`SELECT * FROM ${table}`)).toEqual([]);
      }
    });

    it('works on the documented table with the documented rights, and says what is missing before that', async () => {
      const page = readFileSync(join(__dirname, '../../../docs/stores.md'), 'utf8');
      const [, script] = /```sql\n(.*?)```/s.exec(page.slice(page.indexOf(`\n## ${database.heading}\n`)));
      const [ddl, grant] = script.replaceAll('distributed_locks', 'migrated').split(';');
      await database.createUser('app');
      const engine = () => bench.engine(urlOf('app'), { table: 'migrated' });

      await expectRefusal(engine(), /denied/i);
      await server().query(ddl);
      await server().query(grant.replace(', DELETE', ''));
      await expectRefusal(engine(), /denied/i);
      await server().query(grant);
      const lock = await engine().acquire('k'.repeat(1024));
      expect(await engine().tryAcquire('k'.repeat(1024))).toBeNull();
      await lock.release();
    });

    it('refuses calls at once for a wrong password or database, and shows no password', async () => {
      await expectRefusal(bench.engine(urlOf('admin', 'hunter3')), /password/);
      await expectRefusal(bench.engine(server().url.replace(/\d\//, '$&no_')), /database/);
      expect(inspect(new Store(server().url), { depth: 9, showHidden: true })).not.toContain('secret');
    });

    it("renews while the work under the lock uses up the app's pool, and leaves the pool open", async () => {
      const pool = database.createPool();
      bench.later(() => pool.end());
      const engine = bench.engine(pool.source, {}, { lease: '1s' });
      await engine.withLock('é', async (lock) => {
        const borrowed = await pool.borrow();
        await sleep(1500);
        expect(await bench.engine().registry.inspect('é')).toMatchObject({
          holders: [{ token: lock.token }],
        });
        borrowed.release();
      });
      await engine.close();
      (await pool.borrow()).release();
    });

    it('compares keys of 1 KiB exactly under a prefix of 128 bytes', async () => {
      const engine = bench.engine(server().url, {}, { prefix: bench.prefix().padEnd(128, ':') });
      const keys = ['', ' ', '  ', '\0', '\0\0', 'e', 'E', 'é', 'e ', "\\'"].map(
        (end) => 'k'.repeat(1022) + end,
      );
      const locks = await Promise.all(keys.map((key) => engine.acquire(key, { wait: 0 })));
      const listed = [];
      for await (const { key } of engine.registry.list()) listed.push(key);
      expect(listed.sort()).toEqual(keys.sort());
      await Promise.all(locks.map((lock) => lock.release()));
    });

    it('reads a URL and a table name in any letter case, with stray spaces, and a keyword as a name', async () => {
      const typed = ` ${server().url.replace(/^\w+/, (scheme) => scheme.toUpperCase())}\n`;
      const lock = await bench.engine(typed, { table: ' Order ' }).acquire('k');
      const { hostname: host, port, pathname } = new URL(server().url);
      const options = { host, port, user: 'admin', password: 'secret', database: pathname.slice(1) };
      expect(await bench.engine(options, { table: 'order' }).tryAcquire('k')).toBeNull();
      await lock.release();
    });

    it.each([
      undefined,
      null,
      '',
      ' ',
      {},
      5432,
      'localhost',
      'redis://u:hunter2@127.0.0.1',
      'mysql://',
      'postgres://',
    ])('refuses the source %j', (source) => {
      expect(() => new Store(source)).toThrow(/needs a URL such as/);
      expect(() => new Store(source)).not.toThrow(/hunter2/);
    });

    it.each(['', 'a b', 'a"b', 'a`b', 'a;b', 'a.b.c', 'x'.repeat(64), 7])(
      'refuses the table name %j',
      (table) => {
        expect(() => new Store(server().url, { table })).toThrow(/table must be a name/);
      },
    );

    it('refuses an option that it does not have', () => {
      expect(() => new Store(server().url, { tableName: 'x' })).toThrow(/no option 'tableName'/);
    });
  });
}
