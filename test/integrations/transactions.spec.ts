import { ClsPluginTransactional, Transactional, TransactionHost } from '@nestjs-cls/transactional';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { Injectable } from '@nestjs/common';
import { getDataSourceToken, TypeOrmModule } from '@nestjs/typeorm';
import { ClsModule, ClsService } from 'nestjs-cls';
import { DistributedLockModule, Locked, LockService } from 'nestjs-distributed-lock';
import { Client } from 'pg';
import { useApps } from '../nest/app.js';
import { usePostgres } from '../stores/support/postgres-server.js';
import { useRedis } from '../support/redis-server.js';
import { deferred, until } from '../support/wait.js';

const redis = useRedis();
const postgres = usePostgres();
const { boot } = useApps();

let reads: number;

@Injectable()
class Wallets {
  constructor(
    private readonly host: TransactionHost<TransactionalAdapterTypeOrm>,
    private readonly cls: ClsService,
    private readonly locks: LockService,
  ) {}

  @Locked('wallet:<id>')
  @Transactional()
  async lockAbove(id: number) {
    await this.deposit(id);
  }

  @Transactional()
  @Locked('wallet:<id>')
  async lockBelow(id: number) {
    await this.deposit(id);
  }

  @Transactional()
  async lockInsideCallersTransaction(id: number) {
    await this.lockAbove(id);
  }

  @Locked('wallet:<id>')
  @Transactional()
  async depositAndFail(id: number) {
    await this.deposit(id);
    throw new Error('declined');
  }

  @Locked('wallet:<id>')
  @Transactional()
  async whoAmI(id: number) {
    const [{ transaction }] = await this.host.tx.query('SELECT txid_current() AS transaction');
    return { user: this.cls.get('user'), transaction, token: this.locks.current().token };
  }

  @Locked('wallet:<id>')
  @Transactional()
  async setFenced(id: number, balance: number, pause = async () => {}) {
    const { token } = this.locks.current();
    await pause();
    const [, changed] = await this.host.tx.query(
      'UPDATE wallets SET balance = $2, fence = $3 WHERE id = $1 AND fence <= $3',
      [id, balance, token],
    );
    return changed === 1;
  }

  private async deposit(id: number) {
    const [{ balance }] = await this.host.tx.query('SELECT balance FROM wallets WHERE id = $1', [id]);
    reads++;
    await this.host.tx.query('UPDATE wallets SET balance = $2 WHERE id = $1', [id, balance + 1]);
  }
}

async function replica() {
  const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: getDataSourceToken() });
  const app = await boot({
    imports: [
      TypeOrmModule.forRoot({ type: 'postgres', url: postgres().url }),
      ClsModule.forRoot({ global: true, plugins: [new ClsPluginTransactional({ adapter })] }),
      DistributedLockModule.forRoot({ redis: redis().url }),
    ],
    providers: [Wallets],
  });
  return { wallets: app.get(Wallets), locks: app.get(LockService), cls: app.get(ClsService) };
}

const balance = async () => (await postgres().query('SELECT balance FROM wallets'))[0].balance;

/** Makes every COMMIT of a change wait, until the function that it gives is called. */
async function holdBackCommits() {
  const client = new Client(postgres().url);
  await client.connect();
  await client.query('SELECT pg_advisory_lock(1)');
  return () => client.end();
}

const commitIsWaiting = async () =>
  (await postgres().query("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")).length > 0;

beforeAll(() =>
  postgres().query(`
    CREATE TABLE wallets (id integer PRIMARY KEY, balance integer NOT NULL, fence bigint NOT NULL);
    CREATE FUNCTION pass_gate() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER at_commit AFTER UPDATE ON wallets INITIALLY DEFERRED
      FOR EACH ROW EXECUTE FUNCTION pass_gate()`),
);

beforeEach(async () => {
  reads = 0;
  await postgres().query('DELETE FROM wallets; INSERT INTO wallets VALUES (1, 0, 0)');
});

it('holds the lock through the commit when @Locked is above @Transactional', async () => {
  const [first, second] = [await replica(), await replica()];
  const letCommit = await holdBackCommits();
  const calls = [first.wallets.lockAbove(1)];
  await until(commitIsWaiting);
  calls.push(second.wallets.lockAbove(1));
  await until(async () => (await first.locks.inspect('wallet:1'))?.waiting === 1);
  expect(reads).toBe(1);

  await letCommit();
  await Promise.all(calls);
  expect(await balance()).toBe(2);
});

it.each(['lockBelow', 'lockInsideCallersTransaction'])('loses an update with %s', async (method) => {
  const replicas = [await replica(), await replica()];
  const letCommit = await holdBackCommits();
  const calls = replicas.map(({ wallets }) => wallets[method](1));
  await until(() => reads === 2);

  await letCommit();
  await Promise.all(calls);
  expect(await balance()).toBe(1);
});

it('rolls back a failed call, and frees its lock', async () => {
  const [first, second] = [await replica(), await replica()];
  await expect(first.wallets.depositAndFail(1)).rejects.toThrow('declined');
  await second.wallets.lockAbove(1);
  expect(await balance()).toBe(1);
});

it('gives each caller its own context and transaction when the lock passes within a process', async () => {
  const { wallets, cls } = await replica();
  const users = Array.from({ length: 30 }, (_, index) => `user-${index}`);
  const seen = await Promise.all(users.map((user) => cls.runWith({ user }, () => wallets.whoAmI(1))));

  expect(seen.map(({ user }) => user)).toEqual(users);
  expect(new Set(seen.map(({ transaction }) => transaction)).size).toBe(users.length);
  // A hand-over takes the next token, where a grant from the store takes the time in microseconds.
  expect(seen.some(({ token }, index) => token === seen[index - 1]?.token + 1)).toBe(true);
});

it('refuses the write of a holder whose token is stale', async () => {
  const [first, second] = [await replica(), await replica()];
  const [paused, resumed] = [deferred(), deferred()];
  const stale = first.wallets.setFenced(1, 111, () => (paused.resolve(), resumed.promise));
  await paused.promise;
  await second.locks.forceRelease('wallet:1');
  expect(await second.wallets.setFenced(1, 222)).toBe(true);

  resumed.resolve();
  await expect(stale).rejects.toMatchObject({ code: 'LOCK_LOST', result: false });
  expect(await balance()).toBe(222);
});
