import type { Redis } from 'ioredis';
import type { Operation } from '../operations.js';
import type { StoreContext } from '../store.js';
import { encodeBatch, type ScriptMode } from './codec.js';
import { KeyNames } from './key-names.js';
import { BATCH } from './lua.generated.js';

export type { ScriptMode };

/** How locks are laid out in Redis. Connecting, failover and replication are the same for every layout. */
export interface Dialect<Names extends KeyNames = KeyNames> {
  /** Applies a batch of operations, and replies as `batch.lua` does. */
  readonly script: string;
  /** Its locks cannot be kept without a TTL. */
  readonly needsTtl?: true;
  /** `keyPrefix` is ioredis's. */
  names(keyPrefix: string, prefix: string): Names;
  /** The arguments of EVAL. An operation's keys must all be in the slot of its name. */
  encode(script: string, operations: readonly Operation[], names: Names, mode: ScriptMode): string[];
  /** Subscribes a new connection to more hints than those on the client's own channel. */
  listen?(subscriber: Redis, names: Names, context: StoreContext): Promise<void>;
}

export const OWN_DIALECT: Dialect = {
  script: BATCH,
  names: (keyPrefix, prefix) => new KeyNames(keyPrefix + prefix),
  encode: encodeBatch,
};
