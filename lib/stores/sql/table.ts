import { randomBytes } from 'node:crypto';
import type { StoredDocument } from '../document/document.js';
import { STORE_TIMEOUT } from '../protocol.js';
import type { Hint } from '../rules/hint.js';
import { StoreError } from '../store.js';
import { type Dialect, fromHex, type Rows, toHex } from './dialect.js';
import type { Session, SqlError } from './session.js';

export const PAGE = 500;

export interface Row {
  version: string;
  /** `undefined` in a row that is only a place for a document. */
  text: string | undefined;
}

/** Replaces the document in a row, if the row still has `version`. */
export interface Change {
  name: string;
  version: string;
  document: StoredDocument | undefined;
  key: string;
  hints: Hint[];
}

/** Random, so that a row that was deleted and made again never has a version it had before. */
const newVersion = (): bigint => randomBytes(8).readBigUInt64BE() >> 1n;

/**
 * The statements on the table. Names are hex. Rows are always locked in the order of their names, so that no
 * two transactions wait for each other, and a transaction is sent whole, so that a client that stalls holds none.
 */
export class Table {
  private readonly millis: string;
  /** An empty row stays a moment, since keys are often used again. */
  private readonly emptyUntil: string;

  constructor(private readonly sql: Dialect) {
    this.millis = `(SELECT ${sql.clock} / 1000)`;
    this.emptyUntil = `${this.millis} + ${STORE_TIMEOUT}`;
  }

  /** Readies a new session, and creates the table only if it is missing, so that no other case needs the right. */
  async prepare(session: Session): Promise<void> {
    if (await this.exists(session)) return;
    // Losing a race to create it is as good as winning.
    const failure = await session.read([this.sql.createTable]).then(
      () => undefined,
      (error: SqlError) => error,
    );
    if (await this.exists(session)) return;
    const message = `the table ${this.sql.table} does not exist and could not be created: ${failure?.message}`;
    throw new StoreError(message, { untouched: true, permanent: failure?.permanent });
  }

  /** Changes nothing, but fails on a read-only server or without one of the rights. */
  async check(session: Session, first: readonly string[] = []): Promise<void> {
    const { table } = this.sql;
    const none = `WHERE name = ${this.sql.bytes('00')} AND 1 = 0`;
    await session.read([
      ...first,
      `INSERT INTO ${table} (name, version, state, expires_at) SELECT name, version, state, expires_at FROM ${table} ${none}`,
      `UPDATE ${table} SET version = 0 ${none}`,
      `DELETE FROM ${table} ${none}`,
    ]);
  }

  /**
   * Gives rows, and the clock as of after they were read. Those of `create` are first made if missing. With
   * `lock` the rows stay locked, and `write` must follow.
   */
  async read(
    session: Session,
    names: readonly string[],
    { create = [], lock = false }: { create?: readonly string[]; lock?: boolean } = {},
  ): Promise<{ rows: Map<string, Row>; nowMicros: number }> {
    const { sql } = this;
    const columns = `${sql.hex('name')}, version, ${sql.hex('state')}`;
    const results = await session.read([
      ...this.create(create),
      sql.begin,
      ...(lock ? [sql.stallLimit.set] : []),
      lock ? this.lock(names, columns) : `SELECT ${columns} FROM ${sql.table} WHERE ${this.among(names)}`,
      `SELECT ${sql.clock}`,
      ...(lock ? [] : ['COMMIT']),
    ]);
    const [found, [[clock]]] = results.slice(-2) as [[string, string, string][], [[string]]];
    const rows = new Map<string, Row>();
    for (const [name, version, state] of found)
      rows.set(name, { version, text: fromHex(state) || undefined });
    return { rows, nowMicros: Number(clock) };
  }

  /** Gives the names of the changes that were made. */
  async write(session: Session, changes: readonly Change[], locked: boolean): Promise<Set<string>> {
    const { sql } = this;
    const commit = ['COMMIT', ...(locked ? sql.stallLimit.unset : [])];
    if (changes.length === 0) {
      if (locked) await session.read(commit);
      return new Set();
    }
    const names = changes.map(({ name }) => name);
    const version = newVersion();
    const byName = (value: (change: Change) => string | number): string =>
      `CASE name ${changes.map((each) => `WHEN ${sql.bytes(each.name)} THEN ${value(each)}`).join(' ')} END`;
    const ifWritten = (some: string[]): string =>
      `FROM ${sql.table} WHERE ${this.among(some)} AND version = ${version}`;
    const results = await session.write([
      ...(locked ? [] : this.beginOn(names)),
      ...sql.durability(true),
      `UPDATE ${sql.table} SET version = ${version},
        state = ${byName(({ document }) => sql.bytes(toHex(document?.text ?? '')))},
        expires_at = ${byName(({ document }) => (document ? wholeMillis(document.expiresAt) : this.emptyUntil))}
        WHERE ${this.among(names)} AND version = ${byName((change) => change.version)}`,
      ...changes.flatMap(({ name, key, hints }) =>
        sql.notify ? hints.map((hint) => `SELECT ${sql.notify?.(key, hint)} ${ifWritten([name])}`) : [],
      ),
      `SELECT ${sql.hex('name')} ${ifWritten(names)}`,
      ...commit,
    ]);
    return new Set(lastColumn(results));
  }

  /** A page of the names from `from` up to `to` that have a document. */
  inUse(session: Session, from: string, to: string): Promise<string[]> {
    const condition = `name < ${this.sql.bytes(to)} AND LENGTH(state) > 0 AND expires_at >= ${this.millis}`;
    return this.page(session, from, condition);
  }

  /** Deletes a page of the expired rows from `from` on, and gives the names that it looked at. */
  async deleteExpired(session: Session, from: string): Promise<string[]> {
    const expired = `expires_at < ${this.millis}`;
    const names = await this.page(session, from, expired);
    if (names.length === 0) return names;
    await session.read([
      ...this.beginOn(names),
      ...this.sql.durability(false),
      `DELETE FROM ${this.sql.table} WHERE ${this.among(names)} AND ${expired}`,
      'COMMIT',
    ]);
    return names;
  }

  private async exists(session: Session): Promise<boolean> {
    try {
      await this.check(session, this.sql.setUp);
      return true;
    } catch (error) {
      if ((error as SqlError).noTable) return false;
      throw error;
    }
  }

  /**
   * A document is never inserted, only written over an empty row. "Still missing" would prove nothing: others
   * may have held the lock, with larger tokens, and their row been deleted, since this client read the clock.
   */
  private create(names: readonly string[]): string[] {
    if (names.length === 0) return [];
    const { sql } = this;
    const rest = `${newVersion()}, ${sql.bytes('')}, ${sql.clock} / 1000 + ${STORE_TIMEOUT}`;
    const values = names.toSorted().map((name) => `(${sql.bytes(name)}, ${rest})`);
    return [
      sql.begin,
      ...sql.durability(false),
      `INSERT INTO ${sql.table} (name, version, state, expires_at) VALUES ${values.join()} ${sql.unlessPresent}`,
      'COMMIT',
    ];
  }

  private async page(session: Session, from: string, condition: string): Promise<string[]> {
    const { sql } = this;
    const select = `SELECT ${sql.hex('name')} FROM ${sql.table} WHERE name >= ${sql.bytes(from)} AND ${condition}`;
    return lastColumn(await session.read([sql.begin, `${select} ORDER BY name LIMIT ${PAGE}`, 'COMMIT']));
  }

  private beginOn(names: readonly string[]): string[] {
    return [this.sql.begin, ...(this.sql.locksInOrder || names.length === 1 ? [] : [this.lock(names, '1')])];
  }

  private lock(names: readonly string[], columns: string): string {
    return `SELECT ${columns} FROM ${this.sql.table} WHERE ${this.among(names)} ORDER BY name FOR UPDATE`;
  }

  private among(names: readonly string[]): string {
    return `name IN (${names.map((name) => this.sql.bytes(name)).join()})`;
  }
}

const lastColumn = (results: Rows[]): string[] => (results.at(-1) as Rows).flat();
const wholeMillis = (time: number): number => Math.min(Math.ceil(time), Number.MAX_SAFE_INTEGER);
