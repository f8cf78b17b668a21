import type { ReleaseScope } from '../../lib/engine/calls/release-scope.js';
import type { LockEngine } from '../../lib/engine/engine.js';
import type { Integration, IntegrationContext } from './integration.js';
import { prototypeWith } from './method-hooks.js';
import { abandon } from './transactions.js';

interface EntityManager {
  transactional(): unknown;
  begin(): Promise<void>;
  /** The driver's object for the open transaction or savepoint of the current request. */
  getTransactionContext(): object | undefined;
  getConnection(type: 'write'): Connection;
}

interface Connection {
  /** Takes the callback, and options whose `ctx` is the transaction around a savepoint. */
  transactional(): unknown;
  /** Both take the driver's object. */
  commit(): Promise<void>;
  rollback(): Promise<void>;
}

interface MikroOrm {
  getMetadata(): unknown;
  em: EntityManager;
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
  if (isOrm) {
    const manual = manualTransactions.get(context.engine) ?? new ManualTransactions(context);
    manualTransactions.set(context.engine, manual);
    manual.follow(owner, (instance as MikroOrm).em);
  }
};

/** The connection is asked only for a transaction that really opens, and its callback includes the final flush. */
function followCallbacks({ engine, hooks, transactions }: IntegrationContext, owner: EntityManager): void {
  hooks.add(owner, 'transactional', (em, managerArgs, proceedInManager) => {
    hooks.add(em.getConnection('write'), 'transactional', (database, args, proceed) => {
      const savepoint = parentIn(args[1]) !== undefined;
      return transactions.follow({ database, savepoint }, args, proceed);
    });
    // The callback gets a fork, through which the scope of an `em.begin()` around it could not be found.
    const around = engine.currentScope();
    return around ? around.run(() => proceedInManager(managerArgs)) : proceedInManager(managerArgs);
  });
}

/** The transactions of `em.begin()`. With no callback to wrap, the injected manager tells which one is current. */
class ManualTransactions {
  /** The manager that the app injects, for each database. */
  private readonly injected: EntityManager[] = [];
  // Both by the driver's object, since managers can share a transaction and a savepoint can replace it.
  private readonly scopes = new WeakMap<object, { scope: ReleaseScope; order: number }>();
  private readonly savepoints = new WeakMap<object, object[]>();
  private opened = 0;

  constructor(private readonly context: IntegrationContext) {
    context.engine.ambientScope = () => this.current();
  }

  follow(owner: EntityManager, manager: EntityManager): void {
    const { engine, hooks, transactions } = this.context;
    this.injected.push(manager);
    hooks.add(owner, 'begin', async (em, args, proceed) => {
      const parent = parentIn(args[0]);
      const within = this.scopeOf(parent) ?? engine.currentScope();
      const before = em.getTransactionContext();
      await proceed(args);
      const transaction = em.getTransactionContext();
      // Where transactions are disabled, nothing has begun.
      if (!transaction || transaction === before) return;
      const database = em.getConnection('write');
      const scope = transactions.open({ database, savepoint: parent !== undefined }, within);
      this.scopes.set(transaction, { scope, order: ++this.opened });
      if (parent) this.savepoints.set(parent, [...(this.savepoints.get(parent) ?? []), transaction]);
      this.followEnds(database);
    });
  }

  /** With several databases it is the scope that was opened last, since that passes its locks to the others. */
  private current(): ReleaseScope | undefined {
    const found = this.injected.flatMap((em) => {
      const transaction = em.getTransactionContext();
      return (transaction && this.scopes.get(transaction)) ?? [];
    });
    return found.sort((a, b) => b.order - a.order)[0]?.scope;
  }

  /** On the connection, which is asked after the final flush. */
  private followEnds(database: Connection): void {
    const { hooks } = this.context;
    hooks.add(database, 'commit', async (_, args, proceed) => {
      const scopes = this.scopesEndingWith(args[0] as object);
      // If this fails, the transaction is still open, and keeps its locks until the rollback.
      for (const scope of scopes) await scope.confirm();
      try {
        await proceed(args);
        for (const scope of scopes) await scope.end(true);
      } finally {
        // A COMMIT that fails has ended the transaction too, so no rollback need follow.
        for (const scope of scopes) await abandon(scope);
      }
    });
    hooks.add(database, 'rollback', async (_, args, proceed) => {
      try {
        await proceed(args);
      } finally {
        for (const scope of this.scopesEndingWith(args[0] as object)) await abandon(scope);
      }
    });
  }

  /** The scopes of the savepoints that were left open in a transaction, then its own. */
  private scopesEndingWith(transaction: object): ReleaseScope[] {
    const inner = this.savepoints.get(transaction)?.flatMap((each) => this.scopesEndingWith(each)) ?? [];
    const own = this.scopeOf(transaction);
    return own?.open ? [...inner, own] : inner;
  }

  private scopeOf(transaction: object | undefined): ReleaseScope | undefined {
    return transaction && this.scopes.get(transaction)?.scope;
  }
}

/** The transaction in which these options open a savepoint. */
function parentIn(options: unknown): object | undefined {
  return (options as { ctx?: object | null } | undefined)?.ctx ?? undefined;
}
