import type { Operation } from '../operations.js';
import type { Answer, StoreConnection, StoreContext } from '../store.js';
import type { ClientFactory } from './client-factory.js';
import { failAll } from './job.js';
import type { PrimarySettings } from './primary.js';
import { ServerConnection } from './server-connection.js';

/** Uses an address as a single server, until it turns out to lead to a Cluster. Calls wait for the first answer. */
export class AddressConnection implements StoreConnection {
  private readonly server: ServerConnection;
  private current: StoreConnection;
  private known = false;
  private closed = false;

  constructor(
    clients: ClientFactory,
    settings: PrimarySettings,
    context: StoreContext,
    toCluster: () => StoreConnection,
  ) {
    this.current = this.server = new ServerConnection(clients, settings, context, () => {
      if (this.closed || this.current !== this.server) return;
      this.current = toCluster();
      void this.server.close();
    });
  }

  get deliversHints(): boolean {
    return this.current.deliversHints ?? false;
  }

  execute(operations: readonly Operation[], answer: Answer): void {
    if (this.known) return this.current.execute(operations, answer);
    this.find().then(
      (connection) => connection.execute(operations, answer),
      (failure: Error) => failAll({ operations, answer }, failure),
    );
  }

  async ping(): Promise<void> {
    await (await this.find()).ping();
  }

  async *scan(kind: 'lock' | 'record', keyPrefix: string): AsyncIterable<readonly string[]> {
    yield* (await this.find()).scan(kind, keyPrefix);
  }

  async *scanPrefixes(): AsyncIterable<readonly string[]> {
    yield* (await this.find()).scanPrefixes?.() ?? [];
  }

  close(): Promise<void> {
    this.closed = true;
    return this.current.close();
  }

  private async find(): Promise<StoreConnection> {
    try {
      if (!this.known) await this.server.opened();
    } catch (error) {
      if (this.current === this.server) throw error;
    }
    this.known = true;
    return this.current;
  }
}
