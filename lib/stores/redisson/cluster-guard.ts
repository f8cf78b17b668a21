import { partOf } from '../redis/job.js';
import { type StoreConnection, StoreError } from '../store.js';
import { hashTagOf } from './rlock-names.js';

const NO_SLOT =
  'on a Cluster, the name of a Redisson lock may hold a } only if it has a hash tag, such as {shop}:order';

/** Refuses the locks whose name, channel and state cannot share a slot, before they fail a whole batch. */
export function guardCluster(connection: StoreConnection, namePrefix: string): StoreConnection {
  return {
    execute(operations, answer) {
      const fit: number[] = [];
      operations.forEach(({ type, key }, index) => {
        if (type === 'advance' || hashTagOf(namePrefix + key) !== undefined) fit.push(index);
        else if (type === 'inspect') answer(index, { holders: [], waiting: 0 });
        else answer(index, new StoreError(NO_SLOT, { untouched: true, permanent: true, keyOnly: true }));
      });
      const job = partOf({ operations, answer }, fit);
      connection.execute(job.operations, job.answer);
    },
    ping: () => connection.ping(),
    scan: (kind, keyPrefix) => connection.scan(kind, keyPrefix),
    close: () => connection.close(),
  };
}
