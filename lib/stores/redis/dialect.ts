import type { Redis } from 'ioredis';
import type { Operation } from '../operations.js';
import type { StoreContext } from '../store.js';
import { encodeBatch } from './codec.js';
import { KeyNames } from './key-names.js';
import { BATCH } from './lua.generated.js';

/** How locks are laid out in Redis. Connecting, failover and replication are the same for every layout. */
export interface Dialect<Names extends KeyNames = KeyNames> {
  /** Applies a batch of operations, and replies as `batch.lua` does. */
  readonly script: string;
  /** `keyPrefix` is ioredis's. */
  names(keyPrefix: string, prefix: string): Names;
  /** The arguments of EVAL. An operation's keys must all be in the slot of its name. */
  encode(script: string, operations: readonly Operation[], names: Names, clustered: boolean): string[];
  /** Subscribes a new connection to more hints than those on the client's own channel. */
  listen?(subscriber: Redis, names: Names, context: StoreContext): Promise<void>;
}

export const OWN_DIALECT: Dialect = {
  script: BATCH,
  names: (keyPrefix, prefix) => new KeyNames(keyPrefix + prefix),
  encode(script, operations, names, clustered) {
    const args = encodeBatch(script, operations, names);
    if (clustered) args.push('cluster');
    return args;
  },
};
