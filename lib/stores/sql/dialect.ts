import type { Hint } from '../rules/hint.js';

/** The server ends a session that has locked rows and then stays silent for so many milliseconds. */
export const STALL_LIMIT = 1000;

/** The rows of one SELECT, each value as text. */
export type Rows = string[][];

/** One connection of a database client. */
export interface Driver {
  connect(): Promise<unknown>;
  /** The server's number for this connection, once it is made. */
  id(): number;
  /** Runs statements in one round trip, and gives the rows of each SELECT among them. */
  run(script: string): Promise<Rows[]>;
  /** Closes the socket without waiting for the server. */
  destroy(): void;
}

/** All that differs between the databases. Members that are text are SQL. */
export interface Dialect {
  /** Quoted. */
  readonly table: string;
  /** Without it, a missing table is an error. */
  readonly createTable: string | undefined;
  /** Runs first on each connection. */
  readonly setUp: readonly string[];
  /** The database's clock in microseconds, as of the statement that reads it or later. */
  readonly clock: string;
  /** Starts a transaction that sees what others have committed. */
  readonly begin: string;
  /** Makes the transaction's commit survive a crash, or lets it return before it would. */
  durability(durable: boolean): string[];
  /** Has the server end the session if its client stalls in this transaction, and undoes that after it. */
  readonly stallLimit: { set: string; unset: readonly string[] };
  /** Ends an INSERT that leaves existing rows alone. */
  readonly unlessPresent: string;
  /** Whether UPDATE and DELETE lock rows in the order of the primary key. */
  readonly locksInOrder: boolean;
  /** Bytes as a literal, and a column as hex. Nothing a user wrote reaches a statement in another form. */
  bytes(hex: string): string;
  hex(column: string): string;
  /** Sends a hint to its client when the transaction commits, as an expression. */
  notify?(key: string, hint: Hint): string;
  /** Selects those of `ids` on whose connections the server is still running a statement. It uses no table. */
  busySessions(ids: readonly number[]): string;
  /** `onLost` is called if the connection breaks. */
  open(onLost: (error: Error) => void): Driver;
  /** `setting`: nothing will work until someone changes one. */
  causeOf(error: unknown): 'no-table' | 'setting' | undefined;
}

export const toHex = (text: string): string => Buffer.from(text).toString('hex');
export const fromHex = (hex: string): string => Buffer.from(hex, 'hex').toString();
