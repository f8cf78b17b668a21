import type { ReleaseScope } from '../../lib/engine/calls/release-scope.js';
import type { LockEngine } from '../../lib/engine/engine.js';
import type { Integration, IntegrationContext } from './integration.js';
import { prototypeWith } from './method-hooks.js';
import { abandon } from './transactions.js';

interface EntityManager {
  transactional(): unknown;
  begin(): Promise<void>;
  commit(): Promise<void>;
  rollback(): Promise<void>;
  getConnection(type: 'write'): Connection;
  /** The manager of the current request or transaction, if this is the one that the app injects. */
  getContext(validate: false): EntityManager;
}

interface Connection {
  /** Takes the callback, and options whose `ctx` is the transaction around a savepoint. */
  transactional(): unknown;
}

interface MikroOrm {
  getMetadata(): unknown;
  em: EntityManager;
}

interface ManualTransactions {
  /** The manager that the app injects, for each database. */
  readonly injected: EntityManager[];
  /** By the manager on which `begin()` has opened the transaction. */
  readonly scopes: WeakMap<EntityManager, ReleaseScope>;
}

const manualTransactions = new WeakMap<LockEngine, ManualTransactions>();

/** MikroORM's `@Transactional` and `em.transactional()`, and `em.begin()` on the manager of a request. */
export const mikroOrm: Integration = (context, prototype, instance) => {
  const isOrm = instance && prototypeWith<MikroOrm>(prototype, ['getMetadata', 'discoverEntity']);
  const owner = prototypeWith<EntityManager>(isOrm ? (instance as MikroOrm).em : prototype, [
    'transactional',
    'getUnitOfWork',
  ]);
  if (!owner) return;
  followCallbacks(context, owner);
  if (isOrm) followBeginAndCommit(context, owner, (instance as MikroOrm).em);
};

/** The connection is asked only for a transaction that really opens, and its callback includes the final flush. */
function followCallbacks({ hooks, transactions }: IntegrationContext, owner: EntityManager): void {
  hooks.add(owner, 'transactional', (em, managerArgs, proceedInManager) => {
    hooks.add(em.getConnection('write'), 'transactional', (database, args, proceed) => {
      const savepoint = Boolean((args[1] as { ctx?: unknown } | undefined)?.ctx);
      return transactions.follow({ database, savepoint }, args, proceed);
    });
    return proceedInManager(managerArgs);
  });
}

/** With no callback to wrap, the scope is found through the manager that the injected one stands for just now. */
function followBeginAndCommit(
  { engine, hooks, transactions }: IntegrationContext,
  owner: EntityManager,
  manager: EntityManager,
): void {
  const manual: ManualTransactions = manualTransactions.get(engine) ?? {
    injected: [],
    scopes: new WeakMap(),
  };
  const { injected, scopes } = manual;
  manualTransactions.set(engine, manual);
  injected.push(manager);
  const take = (em: EntityManager): ReleaseScope | undefined => {
    const scope = scopes.get(em);
    scopes.delete(em);
    return scope;
  };
  engine.ambientScope = () => injected.map((em) => scopes.get(em.getContext(false))).find(Boolean);

  hooks.add(owner, 'begin', async (em, args, proceed) => {
    await proceed(args);
    const current = em.getContext(false);
    if (!scopes.has(current))
      scopes.set(current, transactions.open({ database: em.getConnection('write'), savepoint: false }));
  });
  hooks.add(owner, 'commit', async (em, args, proceed) => {
    const current = em.getContext(false);
    // If this fails, the transaction is still open, and keeps its locks until the rollback.
    await scopes.get(current)?.confirm();
    await proceed(args);
    await take(current)?.end(true);
  });
  hooks.add(owner, 'rollback', async (em, args, proceed) => {
    try {
      await proceed(args);
    } finally {
      await abandon(take(em.getContext(false)));
    }
  });
}
