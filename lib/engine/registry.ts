import { LockUnavailableError, toError } from '../errors.js';
import { checkKey } from '../keys.js';
import type { LockInfo } from '../lock.js';
import type { Operation, Replies } from '../stores/operations.js';
import { modeOf, readLabel } from '../terms.js';
import type { Runtime } from './runtime.js';

/** Reads and changes what the store holds for all processes, as opposed to the locks of this one. */
export class Registry {
  constructor(private readonly runtime: Runtime) {}

  /** Who holds a lock and how many wait, or `null` when it is free. */
  async inspect(key: string): Promise<LockInfo | null> {
    const { holders, waiting } = await this.ask({ type: 'inspect', key: checkKey(key) });
    if (holders.length === 0) return null;
    return {
      key,
      mode: modeOf(holders.reduce((fewest, { permits }) => Math.min(fewest, permits), Infinity)),
      holders: holders.map(({ id, label, token, age, remaining }) => ({
        id,
        ...readLabel(label),
        token,
        age,
        remaining,
      })),
      waiting,
    };
  }

  /** The held locks whose keys start with `prefix`, in no order, a page at a time. */
  async *list(prefix = ''): AsyncIterable<LockInfo> {
    for await (const keys of this.scan('lock', prefix)) {
      for (const info of await Promise.all(keys.map((key) => this.inspect(key)))) if (info) yield info;
    }
  }

  /** Takes a lock from its holders, or from those of `holderIds`, and gives whether any held it. */
  async forceRelease(key: string, holderIds?: readonly string[]): Promise<boolean> {
    checkKey(key);
    // By id, so that a replay cannot hit the next holder.
    const ids = holderIds ?? (await this.inspect(key))?.holders.map(({ id }) => id) ?? [];
    return (await Promise.all(ids.map((id) => this.ask({ type: 'revoke', key, id })))).includes(true);
  }

  /** Stores a record if `version` is above the stored one. Gives the record as it then is, and the store's time. */
  advanceRecord(key: string, version: number, value: string, ttl: number): Promise<Replies['advance']> {
    return this.ask({ type: 'advance', key, version, value, ttl });
  }

  readRecord(key: string): Promise<Replies['advance']> {
    return this.advanceRecord(key, 0, '', 0);
  }

  async *scan(kind: 'lock' | 'record', prefix: string): AsyncIterable<readonly string[]> {
    try {
      yield* this.runtime.connection().scan(kind, prefix);
    } catch (error) {
      throw LockUnavailableError.causedBy(toError(error));
    }
  }

  private async ask<O extends Operation>(operation: O): Promise<Replies[O['type']]> {
    try {
      return await this.runtime.dispatcher.ask(operation);
    } catch (error) {
      throw LockUnavailableError.causedBy(toError(error), [operation.key]);
    }
  }
}
