import { type LockStore, MemoryLockStore } from 'nestjs-distributed-lock/core';
import { Fleet } from '../../lib/testing/fleet.js';

/** Gives a function that makes fleets, which are closed after each test. */
export function useFleets() {
  const fleets: Fleet[] = [];
  afterEach(() => Promise.all(fleets.splice(0).map((fleet) => fleet.close())));
  return (store: LockStore = new MemoryLockStore()) => {
    fleets.push(new Fleet(store));
    return fleets.at(-1);
  };
}

/** A store that applies operations at once, and answers each after `delayOf(operation)` milliseconds. */
export function answeringLate(store: LockStore, delayOf): LockStore {
  return {
    connect(context) {
      const connection = store.connect(context);
      return {
        execute: (operations, answer) =>
          connection.execute(operations, (index, outcome) => {
            const delay = delayOf(operations[index]);
            if (delay > 0) setTimeout(() => answer(index, outcome), delay).unref();
            else answer(index, outcome);
          }),
        ping: () => connection.ping(),
        scan: (kind, prefix) => connection.scan(kind, prefix),
        close: () => connection.close(),
      };
    },
  };
}

/** Watches a promise: `outcome` stays undefined until it is `'resolved'` or the error's code. */
export function watch(promise: Promise<unknown>) {
  const watched = { outcome: undefined };
  promise.then(
    () => (watched.outcome = 'resolved'),
    (error) => (watched.outcome = error.code ?? error),
  );
  return watched;
}
