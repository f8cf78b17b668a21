import type { ReleaseScope } from '../../lib/engine/calls/release-scope.js';
import type { LockEngine } from '../../lib/engine/engine.js';

/** A transaction that a library is opening. */
export interface TransactionFacts {
  /** Any object that is the same for all transactions on one database connection. */
  readonly database: object;
  readonly savepoint: boolean;
}

type Callback = (...args: unknown[]) => unknown;

/** Gives each transaction of an app a release scope, which keeps the locks taken in it until it has ended. */
export class Transactions {
  /** The database of each transaction's scope, or `null` if the transactions around it are on several. */
  private readonly databases = new WeakMap<ReleaseScope, object | null>();
  /** Set while a library passes a transaction down to another, as nestjs-cls does to TypeORM. */
  private opening = false;

  constructor(private readonly engine: LockEngine) {}

  /** Calls a library's method that opens a transaction, runs the callback among `args` in it, and commits. */
  follow(facts: TransactionFacts, args: unknown[], proceed: (args: unknown[]) => unknown): unknown {
    return this.opening ? proceed(args) : this.runScoped(facts, args, proceed);
  }

  /**
   * A new transaction takes the place of an open one on the same database, and releases its locks at its own commit.
   * One that is open on another database can still be written to, so the locks pass to that one.
   */
  open({ database, savepoint }: TransactionFacts, within = this.engine.currentScope()): ReleaseScope {
    const around = within?.open ? this.databases.get(within) : undefined;
    const mixed = around !== undefined && around !== database;
    const scope = this.engine.openScope({ within, joins: savepoint || mixed });
    this.databases.set(scope, mixed ? null : database);
    return scope;
  }

  private async runScoped(
    facts: TransactionFacts,
    args: unknown[],
    proceed: (args: unknown[]) => unknown,
  ): Promise<unknown> {
    const within = this.engine.currentScope();
    let scope: ReleaseScope | undefined;
    const scoped =
      (callback: Callback): Callback =>
      (...callbackArgs) => {
        this.opening = false;
        // MongoDB's driver runs the callback again after a conflict. The attempt before was rolled back.
        void abandon(scope);
        const attempt = (scope = this.open(facts, within));
        const result = attempt.run(() => {
          const returned = callback(...callbackArgs);
          // Adopted inside the scope, since some thenables, such as query builders, only start when awaited.
          return isThenable(returned) ? Promise.resolve(returned) : returned;
        });
        // A synchronous driver, such as better-sqlite3, refuses a callback that returns a promise.
        if (!isThenable(result)) return result;
        return result.then((value) => attempt.confirm().then(() => value));
      };

    let result: unknown;
    try {
      result = await this.whileOpening(() =>
        proceed(args.map((each) => (typeof each === 'function' ? scoped(each as Callback) : each))),
      );
    } catch (error) {
      await abandon(scope);
      throw error;
    }
    await scope?.end(true);
    return result;
  }

  private whileOpening(open: () => unknown): unknown {
    this.opening = true;
    try {
      return open();
    } finally {
      this.opening = false;
    }
  }
}

/** Ends the scope of a transaction that was rolled back. A lost lock did no harm there. */
export async function abandon(scope: ReleaseScope | undefined): Promise<void> {
  await scope?.end(false).catch(() => undefined);
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}
