import type { Integration } from './integration.js';
import { prototypeWith } from './method-hooks.js';

interface EntityManager {
  /** Takes an optional isolation level, and the callback. */
  transaction(): unknown;
  connection: object;
  queryRunner?: { isTransactionActive: boolean };
}

interface DataSource {
  createEntityManager(): unknown;
  manager: object;
}

/** TypeORM's `transaction(callback)`, which typeorm-transactional also calls for each transaction that it opens. */
export const typeOrm: Integration = ({ hooks, transactions }, prototype, instance) => {
  const isDataSource =
    instance && prototypeWith<DataSource>(prototype, ['createEntityManager', 'createQueryRunner']);
  const owner = prototypeWith<EntityManager>(isDataSource ? (instance as DataSource).manager : prototype, [
    'transaction',
    'getTreeRepository',
    'withRepository',
  ]);
  if (!owner) return;
  hooks.add(owner, 'transaction', ({ connection, queryRunner }, args, proceed) =>
    transactions.follow(
      { database: connection, savepoint: queryRunner?.isTransactionActive ?? false },
      args,
      proceed,
    ),
  );
};
