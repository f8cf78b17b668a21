import { randomBytes } from 'node:crypto';
import { now } from '../../support/clock.js';
import type { StoredDocument } from '../document/document.js';
import { clientOf, STORE_TIMEOUT } from '../protocol.js';
import type { Hint } from '../rules/hint.js';
import { type Dialect, fromHex, type Rows, toHex } from './dialect.js';
import { checkStatements, ensureTable } from './schema.js';
import { ServerClock } from './server-clock.js';
import type { Session } from './session.js';

export const PAGE = 500;
/** The most rows that one step of the clean-up looks at. */
export const CLEAN_UP_WINDOW = 5000;
/** A write that assumed a time counts only if it arrives within so many microseconds after that time. */
export const ARRIVAL_WINDOW = 100_000;
/** An empty row stays this long, since keys are often used again. So its expiry also tells when it was emptied. */
const EMPTY_LIFE = STORE_TIMEOUT;

export interface Row {
  version: string;
  /** `undefined` in a row that is only a place for a document. */
  text: string | undefined;
}

/** Replaces the document in a row, if the row is as expected. */
export interface Change {
  name: string;
  /** The version that the row must have. With `undefined` it must be unused: missing, empty or expired. */
  version: string | undefined;
  /** The time given to the rules, in microseconds, if it was not read together with the row. */
  assumedTime?: number;
  document: StoredDocument | undefined;
  key: string;
  hints: Hint[];
}

export interface Reading {
  /** The new versions of the rows that were changed. */
  written: Map<string, string>;
  /** The other rows. */
  rows: Map<string, Row>;
  /** The clock after they were read. */
  nowMicros: number;
}

/** Random, so that a row that was deleted and made again never has a version it had before. */
const newVersion = (): string => String(randomBytes(8).readBigUInt64BE() >> 1n);

/**
 * The statements on the table. Names are hex. Rows are always locked in the order of their names, so that no
 * two transactions wait for each other. Except for `lock`, a transaction is sent whole, so a client that stalls
 * holds none.
 */
export class Table {
  readonly clock = new ServerClock();
  private readonly millis: string;
  private readonly readClock: string;

  /** Hints for `client`, which is this one, are not sent through the database. */
  constructor(
    private readonly sql: Dialect,
    private readonly client?: string,
  ) {
    this.millis = `(SELECT ${sql.clock} / 1000)`;
    this.readClock = `SELECT ${sql.clock}`;
  }

  /** Readies a new session. */
  prepare(session: Session): Promise<void> {
    const { sql } = this;
    this.clock.forget();
    const check = [...sql.setUp, this.readClock, ...checkStatements(sql)];
    return ensureTable(sql, session, () => this.timed(() => session.read(check)));
  }

  async check(session: Session): Promise<void> {
    await session.read(checkStatements(this.sql));
  }

  /** Makes each change whose row is as expected, and reads the other rows of `names`. */
  async writeAndRead(
    session: Session,
    names: readonly string[],
    changes: readonly Change[] = [],
  ): Promise<Reading> {
    const version = newVersion();
    const unused = changes.filter((change) => change.version === undefined);
    const script = this.withClock([
      ...this.create(unused.map(({ name }) => name)),
      ...this.beginOn(changes.map(({ name }) => name)),
      ...this.update(changes, version),
      this.select(names, version),
      this.readClock,
      'COMMIT',
    ]);
    const results = await this.timed(() =>
      changes.length > 0 ? session.write(script) : session.read(script),
    );
    return toReading(results, version);
  }

  /** Reads rows and leaves them locked. It first makes those of `missing`. `writeAndUnlock` must follow. */
  async lock(session: Session, names: readonly string[], missing: readonly string[]): Promise<Reading> {
    const { sql } = this;
    const select = `${this.select(names, '-1')} ORDER BY name FOR UPDATE`;
    const script = this.withClock([
      ...this.create(missing),
      sql.begin,
      sql.stallLimit.set,
      select,
      this.readClock,
    ]);
    return toReading(await this.timed(() => session.read(script)), '-1');
  }

  async writeAndUnlock(session: Session, changes: readonly Change[]): Promise<Reading> {
    const version = newVersion();
    const commit = ['COMMIT', ...this.sql.stallLimit.unset];
    if (changes.length === 0) await session.read(commit);
    else await session.write([...this.update(changes, version), ...commit]);
    return { written: new Map(changes.map(({ name }) => [name, version])), rows: new Map(), nowMicros: 0 };
  }

  /** A page of the names from `from` up to `to` that have a document. */
  async inUse(session: Session, from: string, to: string): Promise<string[]> {
    const { sql } = this;
    const select = `SELECT ${sql.hex('name')} FROM ${sql.table}
      WHERE name >= ${sql.bytes(from)} AND name < ${sql.bytes(to)}
      AND LENGTH(state) > 0 AND expires_at >= ${this.millis} ORDER BY name LIMIT ${PAGE}`;
    return ((await session.read([sql.begin, select, 'COMMIT'])).at(-1) as Rows).flat();
  }

  /**
   * Deletes up to a page of the expired rows among the next `CLEAN_UP_WINDOW` from `from` on. Gives where to go
   * on, which is '' after the last row.
   */
  async deleteExpired(session: Session, from: string): Promise<{ deleted: number; next: string }> {
    const { sql } = this;
    const expired = `expires_at < ${this.millis}`;
    const rest = `FROM ${sql.table} WHERE name >= ${sql.bytes(from)} ORDER BY name`;
    const script = this.withClock([
      sql.begin,
      `SELECT ${sql.hex('name')} FROM (SELECT name, expires_at ${rest} LIMIT ${CLEAN_UP_WINDOW}) AS seen
        WHERE ${expired} ORDER BY name LIMIT ${PAGE}`,
      `SELECT ${sql.hex('name')} FROM (SELECT name ${rest} LIMIT 1 OFFSET ${CLEAN_UP_WINDOW}) AS unseen`,
      'COMMIT',
    ]);
    const [, names = [], [unseen = ''] = []] = (await this.timed(() => session.read(script))).map((rows) =>
      rows.flat(),
    );
    if (names.length > 0) {
      const remove = `DELETE FROM ${sql.table} WHERE ${this.among(names)} AND ${expired}`;
      await session.read([...this.beginOn(names), ...sql.durability(false), remove, 'COMMIT']);
    }
    return { deleted: names.length, next: names.length === PAGE ? `${names.at(-1)}00` : unseen };
  }

  private update(changes: readonly Change[], version: string): string[] {
    if (changes.length === 0) return [];
    const { sql } = this;
    const byName = (value: (change: Change) => string | number): string =>
      `CASE name ${changes.map((each) => `WHEN ${sql.bytes(each.name)} THEN ${value(each)}`).join(' ')} END`;
    const expiry = ({ document }: Change): string | number =>
      document
        ? Math.min(Math.ceil(document.expiresAt), Number.MAX_SAFE_INTEGER)
        : `${this.millis} + ${EMPTY_LIFE}`;
    return [
      ...sql.durability(true),
      `UPDATE ${sql.table} SET version = ${version},
        state = ${byName(({ document }) => sql.bytes(toHex(document?.text ?? '')))}, expires_at = ${byName(expiry)}
        WHERE ${this.among(changes.map(({ name }) => name))} AND ${byName((change) => this.condition(change))}`,
      ...changes.flatMap((change) => this.notify(change, version)),
    ];
  }

  /**
   * An assumed time must have come, or the rules may have ended somebody's lease early. It must not be long past
   * either: the clock may have been set forward, and the new lease would then be short.
   */
  private condition({ version, assumedTime }: Change): string {
    if (assumedTime === undefined) return `version = ${version}`;
    const latest = assumedTime + ARRIVAL_WINDOW;
    const inTime = `${this.sql.clock} BETWEEN ${assumedTime} AND ${latest}`;
    if (version !== undefined) return `(version = ${version} AND ${inTime})`;
    const emptiedInTime = `LENGTH(state) = 0 AND expires_at < ${Math.floor(latest / 1000) + EMPTY_LIFE}`;
    return `((${emptiedInTime} OR expires_at < ${Math.floor(assumedTime / 1000)}) AND ${inTime})`;
  }

  private notify({ name, key, hints }: Change, version: string): string[] {
    const { sql } = this;
    const ifWritten = `FROM ${sql.table} WHERE ${this.among([name])} AND version = ${version}`;
    return hints
      .filter(({ id }) => sql.notify && clientOf(id) !== this.client)
      .map((hint) => `SELECT ${sql.notify?.(key, hint)} ${ifWritten}`);
  }

  /** Leaves out the text of the rows that have `version`, which the caller knows. */
  private select(names: readonly string[], version: string): string {
    const { sql } = this;
    const state = `CASE version WHEN ${version} THEN '' ELSE ${sql.hex('state')} END`;
    return `SELECT ${sql.hex('name')}, version, ${state} FROM ${sql.table} WHERE ${this.among(names)}`;
  }

  /** Makes empty rows, in a transaction of their own. So a document is always written by an UPDATE. */
  private create(names: readonly string[]): string[] {
    if (names.length === 0) return [];
    const { sql } = this;
    const rest = `${newVersion()}, ${sql.bytes('')}, ${sql.clock} / 1000 + ${EMPTY_LIFE}`;
    const values = names.toSorted().map((name) => `(${sql.bytes(name)}, ${rest})`);
    return [
      sql.begin,
      ...sql.durability(false),
      `INSERT INTO ${sql.table} (name, version, state, expires_at) VALUES ${values.join()} ${sql.unlessPresent}`,
      'COMMIT',
    ];
  }

  /** Reads the clock as early as a script can: after its first statement, which begins a transaction. */
  private withClock(script: string[]): string[] {
    return script.toSpliced(1, 0, this.readClock);
  }

  /** Runs a script whose first result is the clock. */
  private async timed(run: () => Promise<Rows[]>): Promise<Rows[]> {
    const sentAt = now();
    const results = await run();
    this.clock.note(Number(results[0]?.[0]?.[0]), sentAt);
    return results;
  }

  private beginOn(names: readonly string[]): string[] {
    const { sql } = this;
    if (sql.locksInOrder || names.length <= 1) return [sql.begin];
    return [sql.begin, `SELECT 1 FROM ${sql.table} WHERE ${this.among(names)} ORDER BY name FOR UPDATE`];
  }

  private among(names: readonly string[]): string {
    return `name IN (${names.map((name) => this.sql.bytes(name)).join()})`;
  }
}

/** The last two results are the rows and the clock. */
function toReading(results: Rows[], writtenVersion: string): Reading {
  const [found, [[clock]]] = results.slice(-2) as [[string, string, string][], [[string]]];
  const reading: Reading = { written: new Map(), rows: new Map(), nowMicros: Number(clock) };
  for (const [name, version, state] of found) {
    if (version === writtenVersion) reading.written.set(name, version);
    else reading.rows.set(name, { version, text: fromHex(state) || undefined });
  }
  return reading;
}
