import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { DistributedLockModule, LockService } from 'nestjs-distributed-lock';
import { Room, times } from '../../lib/testing/fleet.js';
import { root } from '../docs/pages.js';
import { useApps } from '../nest/app.js';
import { PostgresServer } from '../stores/support/postgres-server.js';
import { useRedis } from '../support/redis-server.js';
import { deferred, sleep, until } from '../support/wait.js';

// This folder has a pg of its own, but the recipes inject the root's class.
const { Pool } = createRequire(join(root, 'package.json'))('pg');

const redis = useRedis();
const { boot } = useApps();
let postgres: PostgresServer;
let pool;

beforeAll(async () => {
  postgres = await PostgresServer.start();
  pool = new Pool({ connectionString: postgres.url });
});
afterAll(async () => {
  await pool.end();
  await postgres.stop();
});

const sections = readFileSync(join(root, 'docs/recipes.md'), 'utf8').split(/^## /m).slice(1);
const tested = new Set();

/** Declares the test of one recipe, which gets what the recipe's code exports. */
function recipe(heading: string, test) {
  tested.add(heading);
  it(heading, async () => {
    const [, code] = /^```ts\n([^]*?)^```/m.exec(sections.find((each) => each.startsWith(`${heading}\n`)));
    const file = join(root, '.cache/recipes', `${heading.replace(/\W+/g, '-')}.ts`);
    mkdirSync(join(file, '..'), { recursive: true });
    writeFileSync(file, code);
    await test(await import(file));
  });
}

/** Boots two replicas of `service`, whose one dependency is `useValue`. Gives a function that alternates them. */
async function replicas(service, provide, useValue) {
  const apps = await times(2, () =>
    boot({
      imports: [DistributedLockModule.forRoot({ redis: redis().url })],
      providers: [service, { provide, useValue }],
    }),
  );
  return (index: number, token = service) => apps[index % 2].get(token);
}

recipe('Stock, with a transaction and fencing', async ({ StockService }) => {
  await pool.query(
    'CREATE TABLE stock (sku text PRIMARY KEY, count integer NOT NULL, fence bigint NOT NULL DEFAULT 0)',
  );
  await pool.query("INSERT INTO stock VALUES ('tea', 20), ('last', 1)");
  const on = await replicas(StockService, Pool, pool);
  const sold = await times(30, (index) =>
    on(index)
      .buy('tea', 1)
      .then(
        () => 1,
        () => 0,
      ),
  );
  expect(sold.filter(Boolean)).toHaveLength(20);

  // The first holder loses its lock between its read and its write.
  const [read, resumed] = [deferred(), deferred()];
  let queries = 0;
  const paused = {
    async query(text, values) {
      if (++queries === 2) await (read.resolve(), resumed.promise);
      return pool.query(text, values);
    },
  };
  const late = on(0).deduct(paused, 'last', 1);
  await read.promise;
  await on(1, LockService).forceRelease('stock:last');
  await on(1).buy('last', 1);
  resumed.resolve();
  await expect(late).rejects.toThrow('A later holder has taken over.');
  expect((await pool.query('SELECT count FROM stock')).rows).toEqual([{ count: 0 }, { count: 0 }]);
});

recipe('A duplicate submit or webhook', async ({ CheckoutService, Orders }) => {
  const [created, paid] = [[], []];
  const on = await replicas(CheckoutService, Orders, {
    create: (cart) => sleep(10).then(() => `order ${created.push(cart)}`),
    findByCart: async (cart) => `order ${created.indexOf(cart) + 1}`,
    markPaid: async (order) => void paid.push(order),
  });
  expect(await times(4, (index) => on(index).submit('cart'))).toEqual(Array(4).fill('order 1'));
  await times(4, (index) => on(index).onPayment({ id: 'event', orderId: 'order 1' }));
  expect([created, paid]).toEqual([['cart'], ['order 1']]);
});

recipe('A cache that is rebuilt once', async ({ CatalogService, Pages }) => {
  let [cached, renders] = [undefined, 0];
  const on = await replicas(CatalogService, Pages, {
    cached: async () => cached,
    renderAndCache: () => sleep(10).then(() => (cached = `page ${++renders}`)),
  });
  expect(await times(10, (index) => on(index).page('home'))).toEqual(Array(10).fill('page 1'));
});

recipe('A lock for each user or tenant', async ({ AccountService, Accounts }) => {
  const rooms = { 1: new Room(), 2: new Room(), 'ann@example.com': new Room() };
  const visit = (name) => rooms[name].visit(() => sleep(5));
  const on = await replicas(AccountService, Accounts, { addPoints: visit, createIfNew: visit });
  await times(8, (index) => on(index).reward({ tenantId: index < 4 ? 1 : 2, id: 7 }, 10));
  await times(4, (index) => on(index).signUp(index % 2 ? ' Ann@example.com' : 'ann@example.com'));
  expect(Object.values(rooms).map(({ most }) => most)).toEqual([1, 1, 1]);
});

recipe('A job from config', async ({ InvoiceSchedule, Invoices }) => {
  const ticks = [];
  process.env.INVOICE_CRON = '* * * * * *';
  await replicas(InvoiceSchedule, Invoices, { send: async (dueAt) => void ticks.push(dueAt.getTime()) });
  await until(() => ticks.length >= 3);
  expect(new Set(ticks).size).toBe(ticks.length);
  expect(ticks.filter((tick) => tick % 1000 !== 0)).toEqual([]);
});

recipe('A lock handed to a worker', async ({ ExportService, Exports }) => {
  const [queue, written] = [[], []];
  const on = await replicas(ExportService, Exports, {
    async enqueue(job) {
      if (job.id === 'unsent') throw new Error('queue down');
      queue.push(job);
    },
    async write(id) {
      await expect(on(0).request(id)).rejects.toMatchObject({ code: 'LOCK_BUSY' });
      if (written.push(id) === 1) throw new Error('disk full');
    },
  });
  await on(0).request('7');
  await expect(on(1).request('7')).rejects.toMatchObject({ code: 'LOCK_BUSY' });
  // The first attempt leaves the ticket unused, and the second uses it up.
  jest.spyOn(on(1, LockService), 'resume').mockRejectedValueOnce(new Error('store down'));
  await expect(on(1).work(queue[0])).rejects.toThrow('store down');
  await expect(on(1).work(queue[0])).rejects.toThrow('disk full');
  await on(1).work(queue[0]);
  await on(0).request('7');
  expect([queue.length, written]).toEqual([2, ['7', '7']]);

  await expect(on(0).request('unsent')).rejects.toThrow('queue down');
  expect(await on(1, LockService).inspect('export:unsent')).toBeNull();
});

recipe('Limiting calls to a slow API', async ({ ShippingService, Carrier }) => {
  const room = new Room();
  const quote = () => room.visit(() => until(() => room.most >= 3).then(() => sleep(5, 12)));
  const on = await replicas(ShippingService, Carrier, { quote });
  expect(await times(12, (index) => on(index).quote(`parcel ${index}`))).toEqual(Array(12).fill(12));
  expect(room.most).toBe(3);
});

recipe('Splitting a hot key into segments', async ({ FlashSaleService, Segments }) => {
  const counts = Array(8).fill(3);
  const on = await replicas(FlashSaleService, Segments, {
    count: (_, segment) => sleep(1, counts[segment]),
    setCount: async (_, segment, count) => void (counts[segment] = count),
  });
  expect((await times(40, (index) => on(index).buy('tea'))).filter(Boolean)).toHaveLength(24);
  expect(counts).toEqual(Array(8).fill(0));
});

recipe('Two stores in one app', async ({ LedgerService, createAppModule }) => {
  const room = new Room();
  const apps = await times(2, () => boot({ imports: [createAppModule(redis().url, postgres.url)] }));
  const write = async () => {
    expect(await redis().client.keys('*ledger*')).toEqual([]);
    await room.visit(() => sleep(5));
  };
  await times(6, (index) => apps[index % 2].get(LedgerService).post('cash', write));
  expect(room.most).toBe(1);
});

it('has a test for every recipe', () => {
  expect(sections.map((each) => each.split('\n')[0])).toEqual([...tested]);
});
