// With adapters that stand for a database. test/integrations has the real ones.
import {
  ClsPluginTransactional,
  getTransactionHostToken,
  Propagation,
  Transactional,
  TransactionHost,
} from '@nestjs-cls/transactional';
import { Inject, Module } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { ClsModule, ClsService, InjectableProxy } from 'nestjs-cls';
import { Locked, LockService, RunOnce } from 'nestjs-distributed-lock';
import { until } from '../support/wait.js';
import { memoryLocks, useApps } from './app.js';

const { boot, compile } = useApps();

class Stock {
  @Inject(LockService) locks;
  @Inject(TransactionHost) host;
  @Inject(ClsService) cls;
  runs = 0;
  listenerRanIn;

  @Locked('stock')
  async deduct() {}

  @RunOnce('order')
  async order() {
    this.runs++;
  }

  @Transactional()
  @Locked('stock')
  async whoAmI() {
    return { user: this.cls.get('user'), transaction: this.host.tx };
  }

  @OnEvent('sold')
  @Locked('stock')
  @Transactional()
  async listen() {
    this.listenerRanIn = this.host.tx;
  }

  async held() {
    return (await this.locks.inspect('stock')) !== null;
  }
}

function connection(connectionName?, run = (callback) => callback()) {
  const wrapWithTransaction = async (options, callback, setTx) => (setTx({ connectionName }), run(callback));
  const adapter = { optionsFactory: () => ({ getFallbackInstance: () => null, wrapWithTransaction }) };
  return new ClsPluginTransactional({ connectionName, adapter });
}

const shop = (plugins = [connection()], imports = []) => ({
  imports: [...imports, memoryLocks(), ClsModule.forRoot({ global: true, plugins })],
  providers: [Stock],
});

it('keeps a lock until the commit in a module that is only compiled', async () => {
  const stock = (await compile(shop())).get(Stock);
  expect(await stock.host.withTransaction(() => stock.deduct().then(() => stock.held()))).toBe(true);
  expect(await stock.held()).toBe(false);
});

it('follows a named connection, and keeps a lock until the transactions on both have ended', async () => {
  const app = await boot(shop([connection(), connection('other')]));
  const [stock, other] = [app.get(Stock), app.get(getTransactionHostToken('other'))];
  const heldAfter = (inner) => other.withTransaction(() => inner().then(() => stock.held()));
  expect(await heldAfter(() => stock.deduct())).toBe(true);
  expect(await heldAfter(() => stock.host.withTransaction(() => stock.deduct()))).toBe(true);
  expect(await heldAfter(() => other.withTransaction(Propagation.RequiresNew, () => stock.deduct()))).toBe(
    false,
  );
  expect(await stock.held()).toBe(false);
});

it("re-enters the outer transaction's lock from a new one", async () => {
  const stock = (await boot(shop())).get(Stock);
  const reenter = () => stock.host.withTransaction(Propagation.RequiresNew, () => stock.deduct());
  expect(
    await stock.host.withTransaction(() =>
      stock
        .deduct()
        .then(reenter)
        .then(() => stock.held()),
    ),
  ).toBe(true);
});

it('keeps the locks of two apps in one process', async () => {
  const stocks = [(await boot(shop())).get(Stock), (await boot(shop())).get(Stock)];
  const deductBoth = () => Promise.all(stocks.map((stock) => stock.deduct().then(() => stock.held())));
  expect(await stocks[1].host.withTransaction(deductBoth)).toEqual([true, true]);
});

it('gives each waiting caller its own context and transaction', async () => {
  const stock = (await boot(shop())).get(Stock);
  const users = Array.from({ length: 30 }, (_, index) => `user-${index}`);
  const seen = await Promise.all(users.map((user) => stock.cls.runWith({ user }, () => stock.whoAmI())));
  expect(seen.map(({ user }) => user)).toEqual(users);
  expect(new Set(seen.map(({ transaction }) => transaction)).size).toBe(users.length);
});

it('runs a @RunOnce call again when the driver repeats the transaction', async () => {
  const stock = (await boot(shop([connection(undefined, (callback) => callback().then(callback))]))).get(
    Stock,
  );
  await stock.host.withTransaction(() => stock.order());
  expect(stock.runs).toBe(2);
  await expect(stock.order()).rejects.toMatchObject({ code: 'LOCK_DUPLICATE' });
});

it('gives a synchronous driver a synchronous result', async () => {
  const stock = (await boot(shop([connection(undefined, (callback) => typeof callback())]))).get(Stock);
  expect(await stock.host.withTransaction(() => 1)).toBe('number');
});

it('lets a listener in after the commit, in a transaction of its own', async () => {
  const app = await boot(shop(undefined, [EventEmitterModule.forRoot()]));
  const stock = app.get(Stock);
  const transaction = await stock.host.withTransaction(async () => {
    await stock.deduct();
    app.get(EventEmitter2).emit('sold');
    await until(async () => (await stock.locks.inspect('stock')).waiting === 1);
    return stock.host.tx;
  });
  expect(await until(() => stock.listenerRanIn)).not.toBe(transaction);
});

it('boots beside a provider that throws when it is touched outside a request', async () => {
  @InjectableProxy({ strict: true })
  class CurrentUser {}
  @Module({ imports: [ClsModule.forFeature(CurrentUser)] })
  class Users {}
  await expect(boot(shop(undefined, [Users]))).resolves.toBeDefined();
});
