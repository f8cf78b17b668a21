import { LockUnavailableError, LockUsageError, toError } from '../errors.js';
import { checkKey } from '../keys.js';
import type { LockHolder, LockInfo } from '../lock.js';
import type { Replies } from '../stores/operations.js';
import { STORE_TIMEOUT } from '../stores/protocol.js';
import type { StoreFailure } from '../stores/store.js';
import { within } from '../support/countdown.js';
import { modeOf, readLabel } from '../terms.js';
import { noteForcedBy } from './transport/forced-by.js';
import type { Transport } from './transport/transport.js';

/** How many locks are inspected at once. */
const PAGE_SIZE = 500;
/** A store may repeat a key, mostly soon after it first gave it. At least this many are remembered. */
const REMEMBERED_KEYS = 10_000;
/** A page may take a store several requests. */
const PAGE_TIMEOUT = 2 * STORE_TIMEOUT;

/** Reads and changes what the store holds for all processes, as opposed to the locks of this one. */
export class Registry {
  /** @internal */
  constructor(private readonly transport: Transport) {}

  /** Who holds a lock and how many wait, or `null` when it is free. */
  async inspect(key: string): Promise<LockInfo | null> {
    checkKey(key);
    const { holders, waiting } = await this.transport.insist({ type: 'inspect', key });
    if (holders.length === 0) return null;
    return {
      key,
      mode: modeOf(holders.reduce((fewest, { permits }) => Math.min(fewest, permits), Infinity)),
      holders: holders.map(({ id, label, token, age, remaining, handedOff = false }) => ({
        id,
        ...readLabel(label),
        token,
        age,
        remaining,
        handedOff,
      })),
      waiting,
    };
  }

  /**
   * The held locks whose keys start with `prefix`, in no order, a page at a time. A lock that cannot be read
   * does not hide the others: its error is thrown after them.
   */
  async *list(prefix = ''): AsyncIterable<LockInfo> {
    if (typeof prefix !== 'string') throw new LockUsageError('list takes the text that the keys start with.');
    let unreadable: Error | undefined;
    const describe = (key: string): Promise<LockInfo | null> =>
      this.inspect(key).catch((error: unknown) => {
        if (error instanceof LockUnavailableError && !(error.cause as StoreFailure).permanent) throw error;
        unreadable ??= toError(error);
        return null;
      });
    for await (const keys of this.scan('lock', prefix)) {
      for (const info of await Promise.all(keys.map(describe))) if (info) yield info;
    }
    if (unreadable) throw unreadable;
  }

  /** Takes a lock from its holders, or from those of `holderIds`, and gives whether any held it. */
  async forceRelease(key: string, holderIds?: readonly string[]): Promise<boolean> {
    if (
      holderIds !== undefined &&
      !(Array.isArray(holderIds) && holderIds.every((id) => typeof id === 'string'))
    ) {
      throw new LockUsageError(
        'forceRelease takes a key, and optionally an array of the ids of its holders.',
      );
    }
    const wanted = holderIds && new Set(holderIds);
    const holders = (await this.inspect(key))?.holders.filter(({ id }) => wanted?.has(id) ?? true) ?? [];
    return (await Promise.all(holders.map((holder) => this.revoke(key, holder)))).includes(true);
  }

  /**
   * Stores a record if `version` is above the stored one. Gives the record as it then is, and the store's time.
   * @internal
   */
  advanceRecord(key: string, version: number, value: string, ttl: number): Promise<Replies['advance']> {
    return this.transport.ask({ type: 'advance', key, version, value, ttl }).catch(unavailable([key]));
  }

  /** @internal */
  readRecord(key: string): Promise<Replies['advance']> {
    return this.advanceRecord(key, 0, '', 0);
  }

  /** @internal The keys of locks or records that start with `prefix`, in pages. */
  async *scan(kind: 'lock' | 'record', prefix: string): AsyncIterable<readonly string[]> {
    let pages: AsyncIterator<readonly string[]> | undefined;
    const open = (): AsyncIterator<readonly string[]> =>
      (pages = this.transport.connection().scan(kind, prefix)[Symbol.asyncIterator]());
    const isNew = repeatFilter();
    try {
      // Only the first page is asked for again: starting over later would repeat more than is remembered.
      let page = await this.transport.persist(() => this.readPage(open), []);
      for (; !page.done; page = await this.readPage(() => pages ?? open()).catch(unavailable([]))) {
        const keys = page.value.filter((key) => key.startsWith(prefix) && isNew(key));
        for (let start = 0; start < keys.length; start += PAGE_SIZE)
          yield keys.slice(start, start + PAGE_SIZE);
      }
    } finally {
      // Not awaited, since it queues behind a page that never came.
      pages?.return?.().catch(() => undefined);
    }
  }

  private async readPage<T>(pages: () => AsyncIterator<T>): Promise<IteratorResult<T>> {
    const page = await within(this.transport.timers, PAGE_TIMEOUT, pages().next());
    if (page === 'late') throw new Error(`it did not answer within ${PAGE_TIMEOUT} ms`);
    return page;
  }

  /** By id, so that a replay cannot hit the next holder. */
  private async revoke(key: string, { id, remaining, handedOff }: LockHolder): Promise<boolean> {
    const { transport } = this;
    if (!handedOff) await noteForcedBy(transport, id, remaining);
    // After an attempt whose reply was lost, "no such grant" may be that attempt's doing.
    let inDoubt = false;
    const attempt = (): Promise<boolean> =>
      transport.ask({ type: 'revoke', key, id }).catch((failure: StoreFailure) => {
        inDoubt ||= !failure.untouched;
        throw failure;
      });
    return (await transport.persist(attempt, [key])) || inDoubt;
  }
}

function unavailable(keys: readonly string[]): (error: unknown) => never {
  return (error) => {
    throw LockUnavailableError.causedBy(toError(error), keys);
  };
}

/** Tells whether a key has not been seen lately, in bounded memory. */
function repeatFilter(): (key: string) => boolean {
  let older = new Set<string>();
  let newer = new Set<string>();
  return (key) => {
    if (newer.has(key) || older.has(key)) return false;
    if (newer.size === REMEMBERED_KEYS) [older, newer] = [newer, new Set()];
    newer.add(key);
    return true;
  };
}
