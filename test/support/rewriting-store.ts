import type { LockStore, Operation, Reply } from 'nestjs-distributed-lock/core';

/** A store that is broken on purpose: it changes each operation on its way in, and its outcome on the way out. */
export function rewriting(
  store: LockStore,
  rewrite: (operation: Operation) => Operation,
  rewriteOutcome = (_operation: Operation, outcome: Reply | Error) => outcome,
): LockStore {
  return {
    clock: store.clock,
    connect(context) {
      const connection = store.connect(context);
      return {
        get deliversHints() {
          return connection.deliversHints;
        },
        execute: (operations, answer) =>
          connection.execute(operations.map(rewrite), (index, outcome) =>
            answer(index, rewriteOutcome(operations[index], outcome)),
          ),
        ping: () => connection.ping(),
        scan: (kind, keyPrefix) => connection.scan(kind, keyPrefix),
        close: () => connection.close(),
      };
    },
  };
}
