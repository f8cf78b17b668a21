// Transactions inside one that `em.begin()` has opened.
import { RequestContext, TransactionPropagation } from '@mikro-orm/core';
import { MikroORM } from '@mikro-orm/postgresql';
import { Test } from '@nestjs/testing';
import { DistributedLockModule, LockService, MemoryLockStore } from 'nestjs-distributed-lock';
import { usePostgres } from '../stores/support/postgres-server.js';

const postgres = usePostgres();
let app, orm, other, em, locks;

beforeAll(async () => {
  const options = { clientUrl: postgres().url, discovery: { warnWhenNoEntities: false } };
  orm = await MikroORM.init(options);
  other = await MikroORM.init({ ...options, contextName: 'other' });
  em = orm.em;
  app = await Test.createTestingModule({
    imports: [DistributedLockModule.forRoot({ store: new MemoryLockStore(), shutdownTimeout: 100 })],
    providers: [
      { provide: MikroORM, useValue: orm },
      { provide: 'other', useValue: other },
    ],
  }).compile();
  locks = (await app.init()).get(LockService);
});
afterAll(() => Promise.all([app.close(), orm.close(), other.close()]));

const key = () => expect.getState().currentTestName;
const take = () => locks.withLock(key(), () => undefined, { wait: 0 });
const held = async () => (await locks.inspect(key())) !== null;

/** Runs `body` in a request's transaction, and gives whether the lock is held before and after its `end`. */
function heldAround(end: 'commit' | 'rollback', body: () => Promise<unknown>) {
  return RequestContext.create(em, async () => {
    await em.begin();
    const failure = await body().then(
      () => undefined,
      (error) => error,
    );
    const before = await held();
    await em[end]().catch(() => undefined);
    return failure ?? [before, await held()];
  });
}

function inSavepoint(body: () => Promise<unknown>) {
  const ctx = em.getTransactionContext();
  return RequestContext.create(em, () => em.begin({ ctx }).then(body));
}

it('keeps the lock of a nested transactional()', async () => {
  expect(await heldAround('commit', () => em.transactional(take))).toEqual([true, false]);
});

it.each([TransactionPropagation.NESTED, TransactionPropagation.REQUIRES_NEW])(
  're-enters its lock from a %s transactional()',
  async (propagation) => {
    const body = () => take().then(() => em.transactional(take, { propagation }));
    expect(await heldAround('commit', body)).toEqual([true, false]);
  },
);

it('keeps the lock of a savepoint that a fork has begun', async () => {
  const body = () => inSavepoint(() => take().then(() => em.commit()));
  expect(await heldAround('commit', body)).toEqual([true, false]);
});

it('frees the lock of a savepoint that was left open', async () => {
  expect(await heldAround('rollback', () => inSavepoint(take))).toEqual([true, false]);
});

it('frees the lock when the COMMIT fails and nobody rolls back', async () => {
  await postgres().query('CREATE TABLE once (id integer UNIQUE DEFERRABLE INITIALLY DEFERRED)');
  const body = () => take().then(() => em.execute('INSERT INTO once VALUES (1), (1)'));
  expect(await heldAround('commit', body)).toEqual([true, false]);
});

it.each([0, 1])('keeps a lock until both databases have committed, number %d first', async (first) => {
  const managers = [em, other.em];
  const states = await RequestContext.create(managers, async () => {
    for (const each of managers) await each.begin();
    await take();
    await managers[first].commit();
    const between = await held();
    await managers[1 - first].commit();
    return [between, await held()];
  });
  expect(states).toEqual([true, false]);
});
