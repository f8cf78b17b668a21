import { toHex } from '../../../lib/stores/sql/dialect.js';
import { Session } from '../../../lib/stores/sql/session.js';
import { CLEAN_UP_WINDOW, Table } from '../../../lib/stores/sql/table.js';
import { times } from '../../../lib/testing/fleet.js';
import type { FaultProxy } from '../../support/fault-proxy.js';
import { blockEventLoop, sleep, until } from '../../support/wait.js';
import { acquire, release, type SqlDatabase, useSqlBench } from './sql-bench.js';
import { whileLooping } from './trouble-suite.js';

/** Collects the messages that go to the server from now on. */
function listen(proxy: FaultProxy) {
  const messages: string[] = [];
  proxy.trapFor = (chunk) => void messages.push(chunk.toString('latin1'));
  return messages;
}

/** What the SQL stores cost the database and its callers. */
export function describeSqlCosts(database: SqlDatabase) {
  describe(`${database.Store.name} and its costs`, () => {
    const bench = useSqlBench(database);
    const query = (text) => database.server().query(text);

    it('takes two round trips for an uncontended call, on a new key and on one that it or another has used', async () => {
      const { proxy, url } = await bench.proxy();
      const [engine, other] = [bench.engine(url), bench.engine()];
      await times(9, (index) => other.withLock(`used ${index}`, () => undefined));
      await engine.ping();
      await sleep(200);
      const messages = listen(proxy);
      const tripsFor = async (key: string) => {
        messages.length = 0;
        await engine.withLock(key, () => undefined);
        // The clean-up and the check of LISTEN name no key.
        return messages.filter((message) => message.includes(`fd${toHex(key)}'`)).length;
      };
      for (const keyOf of [(index) => `new ${index}`, (index) => `used ${index}`, () => 'same']) {
        const trips = [];
        for (let index = 0; index < 9; index++) trips.push(await tripsFor(keyOf(index)));
        // A write that arrives much sooner or later than those before it is sent again.
        expect(trips.sort().slice(0, 5)).toEqual([2, 2, 2, 2, 2]);
      }
    });

    it.each([
      ['is ahead of the clock', 1],
      ['is behind the clock', -1],
    ])('does not act on a guess of the time that %s', async (_, sign) => {
      const { send, connection } = bench.connection('a');
      const skew = () =>
        void (connection['table'].clock.onArrival = () => (Date.now() + sign * 60_000) * 1000);
      await send(acquire('held', 'a.1'), acquire('renewed', 'a.2', { lease: 90_000 }));
      skew();
      const lease = 200_000;
      const again = [acquire('renewed', 'a.2', { lease }), acquire('free', 'a.3', { lease })];
      const replies = await send(acquire('held', 'a.4', { callers: 0 }), ...again);
      expect(replies).toMatchObject([{ granted: false }, { granted: true }, { granted: true }]);
      const { send: sendOther } = bench.connection('b');
      for (const { holders } of await sendOther(
        ...again.map(({ key }) => ({ type: 'inspect' as const, key })),
      ))
        expect(Math.abs(holders[0]['remaining'] - (lease - 5000))).toBeLessThanOrEqual(5000);
    });

    it('starts again, and reports no failure, when it stalls with a row locked', async () => {
      const { proxy, url } = await bench.proxy();
      const far = bench.connection('far', url);
      await bench.connection('near').send(acquire('k', 'near.1', { permits: 2 }));
      await far.ping();
      // At this distance one wrong guess is enough to lock the row.
      proxy.delay(60);
      let stalls = 0;
      proxy.trapFor = (chunk) => {
        if (chunk.includes('FOR UPDATE') && stalls++ === 0) setTimeout(() => blockEventLoop(1500), 90);
        return undefined;
      };
      expect(await far.send(acquire('k', 'far.1', { permits: 2 }))).toMatchObject([{ granted: true }]);
      expect(stalls).toBeGreaterThan(1);
    });

    it('does not write from a remembered row that another client has changed', async () => {
      const [a, b] = [bench.connection('a'), bench.connection('b')];
      await a.send(acquire('k', 'a.1', { permits: 2 }));
      await b.send(acquire('k', 'b.1', { permits: 2 }));
      expect(await a.send(acquire('k', 'a.2', { permits: 2 }))).toMatchObject([{ granted: false }]);
      await b.send(release('k', 'b.1'));
      expect(await a.send(acquire('k', 'a.2', { permits: 2 }))).toMatchObject([{ granted: true }]);
    });

    it('keeps granting a contended key to three apps at a round trip of 300 ms', async () => {
      const { proxy, url } = await bench.proxy();
      const engines = [1, 2, 3].map(() => bench.engine(url));
      await Promise.all(engines.map((engine) => engine.ping()));
      proxy.delay(150);
      await whileLooping(engines, {}, async (calls) => {
        await until(() => Math.min(...calls) >= 1 && calls[0] + calls[1] + calls[2] >= 5, 15_000);
        proxy.heal();
      });
    });

    it.each(Object.keys(database.stalls))('stays within its connections while %s', async (stall) => {
      const user = `app_${Object.keys(database.stalls).indexOf(stall)}`;
      await bench.engine().ping();
      await query(
        `GRANT SELECT, INSERT, UPDATE, DELETE ON distributed_locks TO ${await database.createUser(user)}`,
      );
      const engine = bench.engine(database.server().url.replace('admin:secret', `${user}:hunter2`));
      await engine.ping();
      const end = await database.stalls[stall]();
      const calls = [];
      let most = 0;
      try {
        // Long enough for three rounds of timeouts.
        for (const until = performance.now() + 6500; performance.now() < until; await sleep(200)) {
          calls.push(engine.withLock(`k${calls.length}`, () => 'ran', { wait: Infinity }));
          most = Math.max(most, await database.connectionsOf(user));
        }
      } finally {
        await end();
      }
      expect(most).toBeLessThanOrEqual(database.maxConnections);
      expect(new Set(await Promise.all(calls))).toEqual(new Set(['ran']));
    });

    it('looks at a limited number of rows in one step of the clean-up, and gets round the table', async () => {
      const dialect = database.dialect('large');
      const session = new Session(dialect, () => undefined);
      bench.later(() => session.close());
      await session.connect();
      const table = new Table(dialect);
      await table.prepare(session);
      const rows = Array.from({ length: 2.5 * CLEAN_UP_WINDOW }, (_, index) => {
        const expiresAt = index % CLEAN_UP_WINDOW === 7 ? 1 : Date.now() + 600_000;
        return `(${dialect.bytes(toHex(String(100_000 + index)))}, 1, ${dialect.bytes('00')}, ${expiresAt})`;
      });
      await query(`INSERT INTO large VALUES ${rows.join()}`);
      const deleted = [];
      for (let from = ''; deleted.length === 0 || from !== '';) {
        const step = await table.deleteExpired(session, from);
        deleted.push(step.deleted);
        from = step.next;
      }
      expect(deleted).toEqual([1, 1, 1]);
      expect(Number((await query('SELECT count(*) AS n FROM large'))[0].n)).toBe(rows.length - 3);
    });
  });
}
