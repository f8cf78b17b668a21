import { Backlog, type DocumentBatch } from '../document/backlog.js';
import type { DocumentKind, Outcome } from '../document/document.js';
import { Repeater } from '../document/repeater.js';
import type { Operation } from '../operations.js';
import { clientOf } from '../protocol.js';
import { deliverHint } from '../rules/hint.js';
import type { Answer, StoreConnection, StoreContext, StoreError } from '../store.js';
import { type Dialect, fromHex, toHex } from './dialect.js';
import { OfferPoll, type StoredLocks } from './offer-poll.js';
import { RowWriter } from './row-writer.js';
import type { Session } from './session.js';
import { Sessions, WORKING_SESSIONS } from './sessions.js';
import { CLEAN_UP_WINDOW, PAGE, Table } from './table.js';

const DOCUMENTS_PER_WRITE = 64;
const CLEAN_UP_INTERVAL = 5000;
/** The clean-up looks at this many rows for each write, so that it gets round the table faster than that grows. */
const ROWS_SEEN_PER_WRITE = 2;
const RECONNECT_DELAY = 250;
/** UTF-8 has no such bytes, so no prefix and key can spell another pair's name, and `ff` is above every key. */
const SEPARATORS = { lock: 'fd', record: 'fe' };
const PREFIX_AND_SEPARATOR = /^((?:..)*?)(fd|fe)/;

/** Keeps each lock as a document in a row. It applies the rules here, and writes the row if that is unchanged. */
export class SqlConnection implements StoreConnection {
  /** Where the database sends no hints, polling makes them. */
  readonly deliversHints = true;
  protected readonly sessions: Sessions;
  protected readonly offers: OfferPoll;
  private readonly table: Table;
  private readonly writer: RowWriter;
  private readonly upkeep = new Repeater(() => this.cleanUp());
  private readonly backlog = new Backlog((batches) => this.apply(batches), {
    documents: DOCUMENTS_PER_WRITE,
    concurrency: WORKING_SESSIONS,
  });
  private cleanUpFrom = '';
  private writesSinceCleanUp = 0;
  private interrupted = false;

  constructor(
    dialect: Dialect,
    protected readonly context: StoreContext,
  ) {
    this.table = new Table(dialect, context.client);
    this.writer = new RowWriter(this.table, (batch, outcome) => this.finish(batch, outcome));
    this.offers = new OfferPoll((keys) => this.readLocks(keys), context);
    this.sessions = new Sessions(
      dialect,
      (session) => this.prepare(session),
      () => {
        this.interrupted = true;
        this.upkeep.within(RECONNECT_DELAY);
      },
    );
    this.upkeep.within(CLEAN_UP_INTERVAL);
  }

  execute(operations: readonly Operation[], answer: Answer): void {
    this.backlog.execute(operations, answer);
  }

  ping(): Promise<void> {
    return this.sessions.use((session) => this.table.check(session));
  }

  async *scan(kind: DocumentKind, keyPrefix: string): AsyncIterable<readonly string[]> {
    const start = this.nameOf({ kind, key: keyPrefix });
    const keyOffset = this.nameOf({ kind, key: '' }).length;
    for await (const names of this.pages(start, `${start}ff`, (last) => `${last}00`))
      yield names.map((name) => fromHex(name.slice(keyOffset)));
  }

  async *scanPrefixes(): AsyncIterable<readonly string[]> {
    const split = (name: string): string[] => PREFIX_AND_SEPARATOR.exec(name)?.slice(1) ?? [name];
    for await (const names of this.pages('', 'ff', (last) => `${split(last)[0]}ff`)) {
      const locks = names.map(split).filter(([, separator]) => separator === SEPARATORS.lock);
      yield locks.map(([prefix = '']) => fromHex(prefix));
    }
  }

  close(): Promise<void> {
    this.upkeep.stop();
    this.offers.stop();
    this.sessions.close();
    return Promise.resolve();
  }

  private async prepare(session: Session): Promise<void> {
    await this.table.prepare(session);
    // This may be a replica that was promoted before it had every grant.
    if (this.interrupted) this.context.listener.reset();
    this.interrupted = false;
  }

  private apply(batches: DocumentBatch[]): Promise<void> {
    const byName = new Map(batches.map((batch) => [this.nameOf(batch), batch]));
    return this.sessions.use((session) => this.writer.apply(session, byName));
  }

  private finish(batch: DocumentBatch, { replies, hints, changed }: Outcome): void {
    const { client, listener } = this.context;
    if (changed) this.writesSinceCleanUp++;
    this.offers.note(batch, replies);
    batch.settle(replies);
    for (const hint of hints) if (clientOf(hint.id) === client) deliverHint(listener, batch.key, hint, false);
  }

  private async readLocks(keys: string[]): Promise<StoredLocks> {
    const locks: StoredLocks = { texts: new Map(), time: 0 };
    for (let start = 0; start < keys.length; start += PAGE) {
      const page = keys.slice(start, start + PAGE);
      const names = page.map((key) => this.nameOf({ kind: 'lock', key }));
      const { rows, nowMicros } = await this.sessions.use((session) =>
        this.table.writeAndRead(session, names),
      );
      page.forEach((key, index) => locks.texts.set(key, rows.get(names[index] as string)?.text));
      locks.time = nowMicros / 1000;
    }
    return locks;
  }

  /**
   * Goes round the table a few rows at a time, so its cost depends on the traffic and not on the table's size.
   * It is also what finds a silent connection, and makes a new one, while no call does.
   */
  private async cleanUp(): Promise<void> {
    let budget = CLEAN_UP_WINDOW + ROWS_SEEN_PER_WRITE * this.writesSinceCleanUp;
    this.writesSinceCleanUp = 0;
    try {
      do {
        const { deleted, next } = await this.sessions.use((session) =>
          this.table.deleteExpired(session, this.cleanUpFrom),
        );
        this.cleanUpFrom = next;
        if (deleted < PAGE) budget -= CLEAN_UP_WINDOW;
      } while (this.cleanUpFrom !== '' && budget > 0);
    } catch (error) {
      if (this.interrupted && !(error as StoreError).permanent) this.upkeep.within(RECONNECT_DELAY);
    }
    this.upkeep.within(CLEAN_UP_INTERVAL);
  }

  /** The names in use from `from` up to `to`. `after` gives where to go on from the last name of a page. */
  private async *pages(from: string, to: string, after: (last: string) => string): AsyncIterable<string[]> {
    for (;;) {
      const names = await this.sessions.use((session) => this.table.inUse(session, from, to));
      yield names;
      if (names.length < PAGE) return;
      from = after(names.at(-1) as string);
    }
  }

  private nameOf({ kind, key }: { kind: DocumentKind; key: string }): string {
    return toHex(this.context.prefix) + SEPARATORS[kind] + toHex(key);
  }
}
