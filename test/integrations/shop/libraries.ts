// One way to open transactions each. `transactional` is the decorator, and `query` runs in the open transaction.
import { AsyncLocalStorage } from 'node:async_hooks';
import {
  MikroORM,
  RequestContext,
  Transactional as MikroTransactional,
  TransactionPropagation,
} from '@mikro-orm/core';
import { MikroOrmModule } from '@mikro-orm/nestjs';
import { PostgreSqlDriver } from '@mikro-orm/postgresql';
import * as cls from '@nestjs-cls/transactional';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { TypeOrmModule } from '@nestjs/typeorm';
import { ClsModule } from 'nestjs-cls';
import { LockService } from 'nestjs-distributed-lock';
import { Pool } from 'pg';
import { DataSource } from 'typeorm';
import * as typeOrm from 'typeorm-transactional';

const mikroOrmModule = (clientUrl) =>
  MikroOrmModule.forRoot({
    driver: PostgreSqlDriver,
    clientUrl,
    entities: [],
    discovery: { warnWhenNoEntities: false },
    registerRequestContext: false,
    allowGlobalContext: true,
  });

/** Makes a decorator of a function that runs a callback in a transaction. */
const around = (transaction) => () => (target, name, descriptor) => {
  const method = descriptor.value;
  descriptor.value = function (...args) {
    return transaction(() => method.apply(this, args));
  };
};

const typeOrmTransactional = (storageDriver) => (url, app) => {
  typeOrm.initializeTransactionalContext({ storageDriver });
  const dataSourceFactory = async (options) => typeOrm.addTransactionalDataSource(new DataSource(options));
  return {
    imports: [
      TypeOrmModule.forRootAsync({ useFactory: () => ({ type: 'postgres', url }), dataSourceFactory }),
    ],
    transactional: (propagation = 'REQUIRED') =>
      // Its own NESTED opens a new transaction, so a savepoint is asked of TypeORM.
      propagation === 'NESTED'
        ? around((run) => app().get(DataSource).manager.transaction(run))()
        : typeOrm.Transactional({ propagation }),
    query: (sql) => app().get(DataSource).query(sql),
  };
};

export const libraries = {
  'nestjs-cls': (url, app) => ({
    imports: [
      TypeOrmModule.forRoot({ type: 'postgres', url }),
      ClsModule.forRoot({
        global: true,
        plugins: [
          new cls.ClsPluginTransactional({
            adapter: new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource }),
          }),
        ],
      }),
    ],
    transactional: (propagation = 'REQUIRED') => cls.Transactional(propagation),
    query: (sql) => app().get(cls.TransactionHost).tx.query(sql),
  }),

  'typeorm-transactional': typeOrmTransactional(typeOrm.StorageDriver.CLS_HOOKED),
  'typeorm-transactional on AsyncLocalStorage': typeOrmTransactional(typeOrm.StorageDriver.AUTO),

  MikroORM: (url, app) => ({
    imports: [mikroOrmModule(url)],
    transactional: (propagation = 'REQUIRED') =>
      MikroTransactional({
        context: () => app().get(MikroORM),
        propagation: TransactionPropagation[propagation],
      }),
    query: (sql) => app().get(MikroORM).em.execute(sql),
  }),

  'MikroORM with begin and commit': (url, app) => ({
    imports: [mikroOrmModule(url)],
    transactional: around((run) => {
      const { em } = app().get(MikroORM);
      if (em.isInTransaction()) return run();
      return RequestContext.create(em, async () => {
        await em.begin();
        try {
          const result = await run();
          await em.commit();
          return result;
        } catch (error) {
          await em.rollback();
          throw error;
        }
      });
    }),
    query: (sql) => app().get(MikroORM).em.execute(sql),
  }),

  'pg in deferRelease': (connectionString, app) => {
    const pool = new Pool({ connectionString });
    const clients = new AsyncLocalStorage();
    async function transaction(run) {
      const client = await pool.connect();
      try {
        await client.query('BEGIN');
        const result = await clients.run(client, run);
        await client.query('COMMIT');
        return result;
      } catch (error) {
        await client.query('ROLLBACK');
        throw error;
      } finally {
        client.release();
      }
    }
    return {
      imports: [],
      transactional: around((run) =>
        clients.getStore()
          ? run()
          : app()
              .get(LockService)
              .deferRelease(() => transaction(run)),
      ),
      query: async (sql) => (await clients.getStore().query(sql)).rows,
    };
  },
};
