import type { LockStore, Operation } from 'nestjs-distributed-lock/core';

/** A store that is broken on purpose: it applies `rewrite(operation)` in place of each operation. */
export function rewriting(store: LockStore, rewrite: (operation: Operation) => Operation): LockStore {
  return {
    connect(context) {
      const connection = store.connect(context);
      return {
        execute: (operations, answer) => connection.execute(operations.map(rewrite), answer),
        ping: () => connection.ping(),
        scan: (kind, keyPrefix) => connection.scan(kind, keyPrefix),
        close: () => connection.close(),
      };
    },
  };
}
