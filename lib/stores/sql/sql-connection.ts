import { toError } from '../../errors.js';
import { Backlog, type Job } from '../document/backlog.js';
import { applyToDocument, type DocumentKind, type Outcome } from '../document/document.js';
import type { Operation } from '../operations.js';
import { clientOf } from '../protocol.js';
import { deliverHint } from '../rules/hint.js';
import { type Answer, type StoreConnection, type StoreContext, StoreError } from '../store.js';
import { type Dialect, fromHex, toHex } from './dialect.js';
import { OfferPoll } from './offer-poll.js';
import { Repeater } from './repeater.js';
import type { Session } from './session.js';
import { MAX_SESSIONS, Sessions } from './sessions.js';
import { type Change, PAGE, Table } from './table.js';

const DOCUMENTS_PER_WRITE = 64;
/** After losing this many races a client locks the rows, or a distant one would never win a busy key. */
const OPTIMISTIC_ROUNDS = 2;
const MAX_ROUNDS = 5;
const CLEAN_UP_INTERVAL = 5000;
const RECONNECT_DELAY = 250;
/** UTF-8 has no such bytes, so no prefix and key can spell another pair's name, and `ff` is above every key. */
const SEPARATORS = { lock: 'fd', record: 'fe' };

/** Keeps each lock as a document in a row, which it reads, works on here, and writes back if it is unchanged. */
export class SqlConnection implements StoreConnection {
  /** Whether hints from other clients are known to arrive. If not, it polls. */
  protected hearsHints = false;
  protected readonly sessions: Sessions;
  private readonly table: Table;
  private readonly offers: OfferPoll;
  private readonly upkeep = new Repeater(() => this.cleanUp());
  private readonly backlog = new Backlog(
    (jobs) => this.sessions.use((session) => this.apply(session, jobs)),
    {
      documents: DOCUMENTS_PER_WRITE,
      concurrency: MAX_SESSIONS - 1,
    },
  );
  private interrupted = false;

  constructor(
    dialect: Dialect,
    protected readonly context: StoreContext,
  ) {
    this.table = new Table(dialect);
    this.offers = new OfferPoll((keys) => this.readLocks(keys), context.listener);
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
    for await (const names of this.pages(start, (session, from) =>
      this.table.inUse(session, from, `${start}ff`),
    )) {
      yield names.map((name) => fromHex(name.slice(keyOffset)));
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

  private async apply(session: Session, jobs: Job[]): Promise<void> {
    const open = new Map(jobs.map((job) => [this.nameOf(job), job]));
    const acquires = (job: Job): boolean => job.operations.some(({ type }) => type === 'acquire');
    let create = jobs.filter(acquires).map((job) => this.nameOf(job));

    for (let round = 0; open.size > 0; round++) {
      if (round === MAX_ROUNDS) throw new StoreError('its rows keep being deleted', { untouched: true });
      const lock = round >= OPTIMISTIC_ROUNDS;
      const { rows, nowMicros } = await this.table.read(session, [...open.keys()], { create, lock });
      const changes: (Change & { outcome: Outcome })[] = [];
      create = [];
      for (const [name, job] of open) {
        const row = rows.get(name);
        const outcome = attempt(() => applyToDocument(job.kind, row?.text, job.operations, nowMicros));
        if ('message' in outcome || !outcome.changed) {
          this.finish(job, outcome);
          open.delete(name);
        } else if (row) {
          const hints = outcome.hints.filter(({ id }) => clientOf(id) !== this.context.client);
          changes.push({
            name,
            key: job.key,
            version: row.version,
            document: outcome.document,
            hints,
            outcome,
          });
        } else create.push(name);
      }
      const written = await this.table.write(session, changes, lock);
      for (const { name, outcome } of changes.filter((change) => written.has(change.name))) {
        this.finish(open.get(name) as Job, outcome);
        open.delete(name);
      }
    }
  }

  private finish(job: Job, outcome: Outcome | Error): void {
    if ('message' in outcome) return job.settle(outcome);
    const { client, listener } = this.context;
    if (!this.hearsHints) this.offers.note(job, outcome.replies);
    job.settle(outcome.replies);
    for (const hint of outcome.hints)
      if (clientOf(hint.id) === client) deliverHint(listener, job.key, hint, false);
  }

  private async readLocks(keys: string[]): Promise<string[]> {
    const texts: string[] = [];
    for (let start = 0; start < keys.length; start += PAGE) {
      const names = keys.slice(start, start + PAGE).map((key) => this.nameOf({ kind: 'lock', key }));
      const { rows } = await this.sessions.use((session) => this.table.read(session, names));
      for (const { text } of rows.values()) if (text) texts.push(text);
    }
    return texts;
  }

  /** Also what finds a silent connection, and makes a new one, while no call does. */
  private async cleanUp(): Promise<void> {
    try {
      for await (const names of this.pages('', (session, from) => this.table.deleteExpired(session, from)))
        void names;
    } catch (error) {
      if (this.interrupted && !(error as StoreError).permanent) this.upkeep.within(RECONNECT_DELAY);
    }
    this.upkeep.within(CLEAN_UP_INTERVAL);
  }

  private async *pages(
    from: string,
    page: (session: Session, from: string) => Promise<string[]>,
  ): AsyncIterable<string[]> {
    for (;;) {
      const names = await this.sessions.use((session) => page(session, from));
      yield names;
      if (names.length < PAGE) return;
      from = `${names.at(-1)}00`;
    }
  }

  private nameOf({ kind, key }: { kind: DocumentKind; key: string }): string {
    return toHex(this.context.prefix) + SEPARATORS[kind] + toHex(key);
  }
}

/** So that one unreadable row does not fail the others of its batch. */
function attempt<T>(task: () => T): T | Error {
  try {
    return task();
  } catch (error) {
    return new StoreError(toError(error).message, { untouched: true, permanent: true });
  }
}
