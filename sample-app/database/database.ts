/** The shop's data. It has no transactions, so only a lock keeps a read and the write after it together. */
export abstract class Database {
  abstract get<T>(key: string): Promise<T | undefined>;
  abstract set(key: string, value: unknown): Promise<void>;
  /** With `keep`, only that many of the newest entries stay. */
  abstract append(list: string, value: unknown, keep?: number): Promise<void>;
  abstract count(list: string): Promise<number>;
  abstract list<T>(list: string): Promise<T[]>;
  abstract clear(list: string): Promise<void>;
}
