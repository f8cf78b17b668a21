import { toError } from '../../errors.js';
import { now } from '../../support/clock.js';
import type { DocumentBatch } from '../document/backlog.js';
import { applyToDocument, type Outcome } from '../document/document.js';
import { LockState } from '../rules/lock-state.js';
import { StoreError } from '../store.js';
import { STALL_LIMIT } from './dialect.js';
import type { Session } from './session.js';
import { ARRIVAL_WINDOW, type Change, type Reading, type Row, type Table } from './table.js';

/** After losing this many races a client locks the rows, or it might never win a busy key. */
const RACES = 3;
/** A client whose round trip takes longer than this would lose the other races too, so it locks after one. */
const DISTANT = 100;
const MAX_ROUNDS = 7;
const REMEMBERED_CHARACTERS = 4_000_000;

type Planned = Change & { outcome: Outcome };

/**
 * Applies batches to their rows. It first guesses each row, from memory or as unused, and writes on the condition
 * that the guess is right. The same round trip reads the rows, so a wrong guess costs no more than a read.
 */
export class RowWriter {
  /** The rows that this client wrote last, oldest first. */
  private readonly remembered = new Map<string, Row & { text: string; expiresAt: number }>();
  private characters = 0;

  constructor(
    private readonly table: Table,
    private readonly onApplied: (batch: DocumentBatch, outcome: Outcome) => void,
  ) {}

  /** Settles or retries the batches of `open`, which has them by the names of their rows. */
  async apply(session: Session, open: Map<string, DocumentBatch>): Promise<void> {
    let changes = [...open].flatMap(([name, batch]) => this.guess(name, batch) ?? []);
    for (let round = 0, lost = 0; open.size > 0; round++) {
      if (round === MAX_ROUNDS) throw new StoreError('its rows keep being deleted', { untouched: true });
      const sentAt = now();
      const reading = await this.table.writeAndRead(session, [...open.keys()], changes);
      if (!this.finishWritten(open, changes, reading)) lost++;
      changes = this.plan(open, reading);
      const took = now() - sentAt;
      const locks = lost >= RACES || (lost > 0 && took > DISTANT && took < STALL_LIMIT);
      if (!locks || open.size === 0) continue;
      const missing = [...open.keys()].filter((name) => !reading.rows.has(name));
      if (!(await this.applyUnderLock(session, open, missing)))
        return open.forEach((batch) => batch.retry(0));
      changes = [];
    }
  }

  /** Gives false if nothing was written because the session has ended, as it does when this process stalls. */
  private async applyUnderLock(
    session: Session,
    open: Map<string, DocumentBatch>,
    missing: string[],
  ): Promise<boolean> {
    const reading = await this.table.lock(session, [...open.keys()], missing).catch((error: unknown) => {
      if (!session.closed) throw error;
    });
    if (!reading) return false;
    const idleMicros = (this.table.clock.onArrival() ?? Infinity) - reading.nowMicros;
    // A write might cross the server's goodbye, and then nobody could tell whether it counted.
    if (idleMicros > STALL_LIMIT * 900) session.close();
    if (session.closed) return false;
    const changes = this.plan(open, reading).filter(({ version }) => version !== undefined);
    this.finishWritten(open, changes, await this.table.writeAndUnlock(session, changes));
    return true;
  }

  /** Settles the batches that leave their rows as read, and gives the changes of the others. */
  private plan(open: Map<string, DocumentBatch>, { rows, nowMicros }: Reading): Planned[] {
    const changes: Planned[] = [];
    for (const [name, batch] of open) {
      const row = rows.get(name);
      this.forget(name);
      const outcome = outcomeOf(batch, row?.text, nowMicros);
      if ('message' in outcome || !outcome.changed) {
        open.delete(name);
        if ('message' in outcome) batch.settle(outcome);
        else this.finish(name, batch, outcome, row?.version);
        continue;
      }
      const change = row ? changeOf(name, batch, outcome, row.version) : this.guess(name, batch);
      if (change) changes.push(change);
    }
    return changes;
  }

  /** Gives nothing if the batch would not change the guessed row: then only a read can answer it. */
  private guess(name: string, batch: DocumentBatch): Planned | undefined {
    const time = this.table.clock.onArrival();
    if (time === undefined) return undefined;
    const last = this.remembered.get(name);
    const row = last && last.expiresAt * 1000 > time ? last : undefined;
    const outcome = outcomeOf(batch, row?.text ?? unusedText(batch, time), time);
    if ('message' in outcome || !outcome.changed) return undefined;
    return { ...changeOf(name, batch, outcome, row?.version), assumedTime: time };
  }

  /** Gives whether all were written. */
  private finishWritten(open: Map<string, DocumentBatch>, changes: Planned[], { written }: Reading): boolean {
    for (const { name, outcome } of changes) {
      if (!written.has(name)) continue;
      this.finish(name, open.get(name) as DocumentBatch, outcome, written.get(name));
      open.delete(name);
    }
    return written.size === changes.length;
  }

  private finish(name: string, batch: DocumentBatch, outcome: Outcome, version: string | undefined): void {
    this.forget(name);
    if (outcome.document && version !== undefined) {
      this.remembered.set(name, { version, ...outcome.document });
      this.characters += name.length + outcome.document.text.length;
      for (const oldest of this.remembered.keys()) {
        if (this.characters <= REMEMBERED_CHARACTERS) break;
        this.forget(oldest);
      }
    }
    this.onApplied(batch, outcome);
  }

  private forget(name: string): void {
    const row = this.remembered.get(name);
    if (row) this.characters -= name.length + row.text.length;
    this.remembered.delete(name);
  }
}

/**
 * An unused lock may have been used, and its row deleted, just before the write arrives. So it is taken to have
 * given out every token up to the last moment at which the write is accepted.
 */
function unusedText({ kind }: DocumentBatch, time: number): string | undefined {
  if (kind === 'record') return undefined;
  return JSON.stringify({ ...new LockState().toDocument(), top: time + ARRIVAL_WINDOW });
}

function changeOf(
  name: string,
  { key }: DocumentBatch,
  outcome: Outcome,
  version: string | undefined,
): Planned {
  return { name, key, version, document: outcome.document, hints: outcome.hints, outcome };
}

/** Does not throw, so that one unreadable row does not fail the others. */
function outcomeOf(batch: DocumentBatch, text: string | undefined, nowMicros: number): Outcome | Error {
  try {
    return applyToDocument(batch.kind, text, batch.operations, nowMicros);
  } catch (error) {
    return new StoreError(toError(error).message, { untouched: true, permanent: true, keyOnly: true });
  }
}
