import { randomBytes } from 'node:crypto';
import { LockEngine, type LockStore, type Operation } from 'nestjs-distributed-lock/core';
import type { Dialect } from '../../../lib/stores/sql/dialect.js';
import { FaultProxy } from '../../support/fault-proxy.js';

/** What the tests that both SQL stores share need to know about one of them. */
export interface SqlDatabase {
  Store: new (source, options?) => LockStore;
  server: () => { url: string; port: number; query(text: string): Promise<Record<string, unknown>[]> };
  dialect: (table?: string) => Dialect;
  /** The heading in docs/stores.md under which its DDL stands. */
  heading: string;
  /** Makes a user with the password 'hunter2' and no rights, and gives how GRANT names it. */
  createUser(name: string): Promise<string>;
  /** A pool of one connection, with settings that change how values are read. */
  createPool(): { source: unknown; borrow(): Promise<{ release(): void }>; end(): Promise<void> };
  deadlocks(): Promise<number>;
  maxConnections: number;
  connectionsOf(user: string): Promise<number>;
  /** Ways to make the server stall, by name. Each gives the function that ends it. */
  stalls: Record<string, () => Promise<() => Promise<unknown>>>;
  setReadOnly(readOnly: boolean): Promise<unknown>;
}

export const unique = (stem: string) => `${stem}_${randomBytes(5).toString('hex')}`;

export const acquire = (key: string, id: string, fields = {}): Operation => ({
  ...{ type: 'acquire', key, id, permits: 1, lease: 30_000, callers: 1, floor: 0, label: '' },
  ...fields,
});

export const release = (key: string, id: string): Operation => ({
  type: 'release',
  key,
  id,
  token: 0,
  keep: 0,
  bar: 0,
});

/** Engines, bare connections and proxies that share a prefix within a test, and are closed after it. */
export function useSqlBench({ Store, server }: Pick<SqlDatabase, 'Store' | 'server'>) {
  let prefix: string;
  const closers = [];
  beforeEach(() => void (prefix = unique('test')));
  afterEach(async () => {
    for (const close of closers.splice(0).reverse()) await close();
  });

  return {
    later: (close: () => unknown) => closers.push(close),
    prefix: () => prefix,

    engine(source: unknown = server().url, storeOptions = {}, options = {}) {
      const engine = new LockEngine({
        store: new Store(source, storeOptions),
        prefix,
        shutdownTimeout: 0,
        ...options,
      });
      closers.push(() => engine.close());
      return engine;
    },

    /** With no engine, nothing retries or polls behind the store's back. */
    connection(client: string, source: unknown = server().url, storeOptions = {}) {
      const listener = { wake: jest.fn(), revoked: jest.fn(), resumed: jest.fn(), reset: jest.fn() };
      const connection = new Store(source, storeOptions).connect({ prefix, client, listener });
      closers.push(() => connection.close());
      const send = (...operations: Operation[]) => {
        const resolvers = [];
        const outcomes = operations.map(() => new Promise((resolve) => resolvers.push(resolve)));
        connection.execute(operations, (index, outcome) => resolvers[index](outcome));
        return Promise.all(outcomes) as Promise<never[]>;
      };
      return { connection, listener, send, ping: () => connection.ping() };
    },

    async proxy() {
      const proxy = await FaultProxy.start(server().port);
      closers.push(() => proxy.stop());
      return { proxy, url: server().url.replace(`:${server().port}/`, `:${proxy.port}/`) };
    },
  };
}
