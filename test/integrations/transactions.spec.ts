import { join } from 'node:path';
import { LockEngine } from 'nestjs-distributed-lock/core';
import { Client } from 'pg';
import { usePostgres } from '../stores/support/postgres-server.js';
import { Child } from '../support/child.js';
import { useRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';

const redis = useRedis();
const postgres = usePostgres();

const stock = async () => (await postgres().query('SELECT count FROM stock'))[0].count;
const blocked = async () => (await postgres().query('SELECT 1 FROM pg_locks WHERE NOT granted')).length;

/** Makes every COMMIT of a change wait, until the function that it gives is called. */
async function holdBackCommits() {
  const client = new Client(postgres().url);
  await client.connect();
  await client.query('SELECT pg_advisory_lock(1)');
  return () => client.end();
}

beforeAll(() =>
  postgres().query(`
    CREATE TABLE stock (count integer NOT NULL);
    CREATE FUNCTION wait_for_test() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER at_commit AFTER UPDATE ON stock INITIALLY DEFERRED
      FOR EACH ROW EXECUTE FUNCTION wait_for_test()`),
);

beforeEach(() => postgres().query('DELETE FROM stock; INSERT INTO stock VALUES (100)'));

describe.each([
  ['nestjs-cls', { confirms: true, nests: true }],
  ['typeorm-transactional', { confirms: true, nests: true }],
  ['typeorm-transactional on AsyncLocalStorage', { confirms: true, nests: true }],
  ['MikroORM', { confirms: true, nests: true }],
  ['MikroORM with begin and commit', { confirms: true, nests: false }],
  ['pg in deferRelease', { confirms: false, nests: false }],
])('three processes with %s', (library, { confirms, nests }) => {
  let replicas: Child[];
  let observer;

  beforeAll(async () => {
    await redis().client.flushall();
    observer = new LockEngine({ redis: redis().url });
    const settings = { library, postgres: postgres().url, redis: redis().url };
    replicas = [0, 1, 2].map(() => new Child(join(__dirname, 'shop/replica.ts'), settings));
    await Promise.all(replicas.map((replica) => replica.next('ready', 100_000)));
  }, 120_000);
  afterAll(() => Promise.all([observer.close(), ...replicas.map((replica) => replica.kill())]));

  async function call(replica, method, args = [], times = 1) {
    replicas[replica].send({ method, args, times });
    return (await replicas[replica].next('outcomes', 50_000)).outcomes;
  }
  const everywhere = async (method, times) =>
    (await Promise.all(replicas.map((_, index) => call(index, method, [], times)))).flat();

  it.each(['lockBelow', 'lockAbove', 'inCallersTransaction'])(
    '60 buyers leave 40 of 100: %s',
    async (method) => {
      expect(await everywhere(method, 20)).toEqual(Array(60).fill('done'));
      expect(await stock()).toBe(40);
    },
  );

  it.each(['twice', 'twiceAtOnce'])('transactions that take the lock %s all finish', async (method) => {
    expect(await everywhere(method, 8)).toEqual(Array(24).fill('done'));
    expect(await stock()).toBe(52);
  });

  it('keeps the lock while the COMMIT is under way', async () => {
    const letCommit = await holdBackCommits();
    const calls = [call(0, 'lockBelow'), call(1, 'lockBelow')];
    await until(
      async () => (await blocked()) === 1 && (await observer.registry.inspect('stock'))?.waiting === 1,
    );
    await letCommit();
    await Promise.all(calls);
    expect(await stock()).toBe(98);
  });

  it('loses an update with keepUntilCommit: false', async () => {
    const letCommit = await holdBackCommits();
    const calls = [call(0, 'releasedEarly'), call(1, 'releasedEarly')];
    await until(async () => (await blocked()) === 2);
    await letCommit();
    await Promise.all(calls);
    expect(await stock()).toBe(99);
  });

  it('frees the lock at a rollback', async () => {
    expect(await call(0, 'sellAndFail')).toEqual(['declined']);
    expect([await observer.registry.inspect('stock'), await stock()]).toEqual([null, 100]);
  });

  it.each(['loseInside', 'loseAround'])(
    `%s rejects, ${confirms ? 'and rolls back' : 'after the commit'}`,
    async (method) => {
      expect(await call(0, method)).toEqual(['LOCK_LOST']);
      expect(await stock()).toBe(confirms ? 100 : 99);
    },
  );

  it('counts a @RunOnce call at the commit', async () => {
    expect(await call(0, 'checkOut', ['cart', true])).toEqual(['declined']);
    const outcomes = await Promise.all([0, 1, 2].map((replica) => call(replica, 'checkOut', ['cart'])));
    expect(outcomes.flat().sort()).toEqual(['LOCK_DUPLICATE', 'LOCK_DUPLICATE', 'done']);
    expect(await stock()).toBe(99);
  });

  if (nests) {
    it("keeps a savepoint's locks, but not read locks or those of a new transaction", async () => {
      expect(await call(0, 'nest', ['kept'])).toEqual([['kept', 'stock']]);
      expect(await call(1, 'checkOut', ['kept'])).toEqual(['LOCK_DUPLICATE']);
    });

    it('does not count a @RunOnce call whose savepoint was rolled back', async () => {
      await call(0, 'nest', ['undone', true]);
      expect(await call(1, 'checkOut', ['undone'])).toEqual(['done']);
      expect(await stock()).toBe(99);
    });
  }
});
