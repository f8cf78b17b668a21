import fc from 'fast-check';
import { toHex } from '../../../lib/stores/sql/dialect.js';
import { Session } from '../../../lib/stores/sql/session.js';
import { Table } from '../../../lib/stores/sql/table.js';
import { sleep, until } from '../../support/wait.js';
import { acquire, release, type SqlDatabase, useSqlBench } from './sql-bench.js';

const WRITE = /CASE name/;
const isError = (outcome) => typeof outcome === 'object' && 'message' in outcome;

export function describeSqlFaults(database: SqlDatabase) {
  describe(`${database.Store.name} under races and faults`, () => {
    const bench = useSqlBench(database);
    const query = (text) => database.server().query(text);

    it('applies the operations on one key in order, across batches', async () => {
      const { send } = bench.connection('a');
      const ids = Array.from({ length: 50 }, (_, index) => `a.${index}`);
      const sent = ids.flatMap((id) => [send(acquire('k', id, { callers: 0 })), send(release('k', id))]);
      const replies = (await Promise.all(sent)).flat();
      expect(replies).toEqual(
        ids.flatMap((_, index) => [{ granted: true, token: replies[2 * index + 1] }, expect.any(Number)]),
      );
    });

    it('tells a waiter of its offer, with no engine asking again', async () => {
      const [a, b] = [bench.connection('a'), bench.connection('b')];
      const key = "é \0'\\";
      await a.send(acquire(key, 'a.1'));
      expect(await b.send(acquire(key, 'b.1'))).toMatchObject([{ granted: false }]);
      await a.send(release(key, 'a.1'));
      await until(() => b.listener.wake.mock.calls.length > 0);
      expect(b.listener.wake).toHaveBeenCalledWith(key, 'b.1');
    });

    it('has no deadlock between batches in any order, on rows that are new or being deleted', async () => {
      const before = await database.deadlocks();
      const keys = Array.from({ length: 30 }, (_, index) => `k${index}`);
      const orders = fc.shuffledSubarray(keys, { minLength: 20 });
      const dialect = database.dialect();
      const sweeper = new Session(dialect, () => undefined);
      bench.later(() => sweeper.close());
      await sweeper.connect();
      const table = new Table(dialect);
      await table.prepare(sweeper);

      const errors = [];
      await Promise.all(
        ['a', 'b', 'c', 'd'].map(async (client, seed) => {
          const { send } = bench.connection(client);
          for (const [round, order] of fc.sample(orders, { seed, numRuns: 20 }).entries()) {
            const [id, some] = [`${client}.${round}`, order.map((key) => `${key}-${round >> 2}`)];
            // Leases so short that rows expire, and are deleted, while others write them.
            errors.push(
              ...(await send(...some.map((key) => acquire(key, id, { callers: 0, lease: 1 })))).filter(
                isError,
              ),
            );
            if (client === 'a') await table.deleteExpired(sweeper, '');
          }
        }),
      );
      expect(errors).toEqual([]);
      expect(await database.deadlocks()).toBe(before);
    });

    it('gives a larger token to a write that was held up while the key was used and its row deleted', async () => {
      const { proxy, url } = await bench.proxy();
      const [slow, other] = [bench.connection('slow', url), bench.connection('other')];
      await other.ping();
      proxy.silence(({ sent }) => WRITE.test(sent));
      const late = slow.send(acquire('k', 'slow.1'));
      await until(() => [...proxy.connections].some(({ sent }) => WRITE.test(sent)));

      const [{ token }] = await other.send(acquire('k', 'other.1'));
      await other.send(release('k', 'other.1'));
      // As a clean-up may, once the clock has passed the token.
      await until(() => Date.now() > token / 1000 + 1);
      await query('DELETE FROM distributed_locks');
      proxy.heal();
      expect((await late)[0]['token']).toBeGreaterThan(token);
    });

    it('lets a distant client into a key that near ones write without pause', async () => {
      const { proxy, url } = await bench.proxy();
      const far = bench.connection('far', url);
      await far.ping();
      proxy.delay(40);
      let busy = true;
      const { send } = bench.connection('near');
      await send(acquire('k', 'near.0', { permits: 9 }));
      const churn = (async () => {
        while (busy) await send(release('k', 'near.0'), acquire('k', 'near.0', { permits: 9 }));
      })();
      const outcome = await far.send(acquire('k', 'far.1', { permits: 9 }));
      busy = false;
      await churn;
      expect(outcome).toMatchObject([{ granted: true }]);
    });

    it('is held up less than 2 s by a client that stalls with a row locked', async () => {
      const engine = bench.engine();
      await engine.ping();
      const stalled = new Session(database.dialect(), () => undefined);
      bench.later(() => stalled.close());
      await stalled.connect();
      const names = [`${toHex(bench.prefix())}fd${toHex('k')}`];
      await new Table(database.dialect()).lock(stalled, names, names);

      const startedAt = performance.now();
      await engine.withLock('k', () => undefined);
      expect(performance.now() - startedAt).toBeGreaterThan(500);
      expect(performance.now() - startedAt).toBeLessThan(2000);
    });

    it('replaces connections that go silent, keeps the hold, and closes while they are silent', async () => {
      const { proxy, url } = await bench.proxy();
      const engine = bench.engine(url, {}, { lease: '6s' });
      const lock = await engine.acquire('k');
      const renewals = [];
      engine.events.subscribe((event) => renewals.push(event.type));
      for (const connection of proxy.connections) connection.silence();
      await until(() => renewals.includes('renewed'));
      await lock.release();

      proxy.silence();
      await engine.close();
      await until(() => [...proxy.connections].every(({ open }) => !open), 1000);
    });

    it('succeeds once, and leaves the lock free, when the reply to a write is lost', async () => {
      const { proxy, url } = await bench.proxy();
      const engine = bench.engine(url);
      const lost = proxy.loseReply(WRITE);
      const lock = await engine.acquire('k');
      await lost;
      expect((await engine.registry.inspect('k')).holders).toHaveLength(1);
      await lock.release();
      expect(await engine.registry.inspect('k')).toBeNull();
    });

    it('tells a holder, and keeps others out, when it reconnects to a server that lacks the grant', async () => {
      const { proxy, url } = await bench.proxy();
      const lock = await bench.engine(url).acquire('k');
      await query('DELETE FROM distributed_locks');
      proxy.cut();
      await until(() => lock.signal.aborted, 3000);
      expect(await bench.engine().tryAcquire('k')).toBeNull();
      await lock.release().catch(() => undefined);
    });

    it('serves nothing from a read-only server, and recovers when it takes writes', async () => {
      const user = await database.createUser('reader');
      await bench.engine().ping();
      await query(`GRANT SELECT, INSERT, UPDATE, DELETE ON distributed_locks TO ${user}`);
      await database.setReadOnly(true);
      bench.later(() => database.setReadOnly(false));
      const engine = bench.engine(database.server().url.replace('admin:secret', 'reader:hunter2'));
      await expect(engine.registry.inspect('k')).rejects.toThrow(/read.only/);
      await database.setReadOnly(false);
      expect(await engine.withLock('k', () => 'ran', { wait: Infinity })).toBe('ran');
    });

    it('fails only the key whose row is in another format', async () => {
      const { send } = bench.connection('a');
      await send(acquire('new', 'a.1'));
      const { bytes } = database.dialect();
      const name = bytes(`${toHex(bench.prefix())}fd${toHex('new')}`);
      await query(
        `UPDATE distributed_locks SET version = 1, state = ${bytes(toHex('{"format":2}'))} WHERE name = ${name}`,
      );
      expect(await send(acquire('new', 'a.2'), acquire('k', 'a.3'))).toMatchObject([
        { permanent: true, message: expect.stringContaining('format') },
        { granted: true },
      ]);
    });

    it('holds 1,200 locks on four connections at most, lists them, and deletes only rows that are over', async () => {
      const { proxy, url } = await bench.proxy();
      const engine = bench.engine(url, { table: 'swept' });
      const keys = Array.from({ length: 1200 }, (_, index) => `k${index}`).sort();
      const [kept, ...locks] = await Promise.all(keys.map((key) => engine.acquire(key, { lease: '5 min' })));
      const listed = [];
      for await (const { key } of engine.registry.list('k')) listed.push(key);
      expect(listed.sort()).toEqual(keys);
      expect(proxy.connections.size).toBeLessThanOrEqual(4);

      await bench
        .connection('dead', url, { table: 'swept' })
        .send(acquire('orphan', 'dead.1', { lease: 100 }));
      await engine.registry.advanceRecord('record', 1, 'v', 100);
      await Promise.all(locks.map((lock) => lock.release()));
      const count = async () => Number((await query('SELECT count(*) AS n FROM swept'))[0].n);
      await until(async () => (await sleep(100), (await count()) === 1), 20_000);
      await kept.release();
    });
  });
}
