import { toError } from '../../errors.js';
import type { Operation, Reply } from '../operations.js';
import { type Answer, type LockStore, type StoreConnection, type StoreContext } from '../store.js';
import { Requests } from './requests.js';
import { Server } from './server.js';
import { DuplicateCheck } from './duplicate-check.js';
import { isOwnKey } from './own-keys.js';
import { count, Quorum } from './quorum.js';
import { Records } from './records.js';
import { requestIdOf } from './copy.js';
import { inspect, ping, revoke, scan, scanPrefixes } from './queries.js';

/** One app's connections to all the servers, whose replies it combines into one. */
export class RedlockConnection implements StoreConnection {
  private readonly quorum: Quorum;
  private readonly requests: Requests;
  private readonly records: Records;
  private readonly duplicates: DuplicateCheck;

  constructor(
    stores: readonly LockStore[],
    private readonly context: StoreContext,
  ) {
    this.duplicates = new DuplicateCheck(context.client);
    this.quorum = new Quorum(stores.map((store, index) => this.connect(store, index)));
    this.requests = new Requests(this.quorum);
    this.records = new Records(this.quorum, this.requests, context.client);
    for (const server of this.quorum.servers) this.duplicates.check(server);
  }

  /** A lock comes free on a majority, so one of these servers then sends its hint. */
  get deliversHints(): boolean {
    const { servers, size } = this.quorum;
    return count(servers, ({ connection }) => connection.deliversHints === true) >= size;
  }

  execute(operations: readonly Operation[], answer: Answer): void {
    this.duplicates.retry();
    operations.forEach((operation, index) => {
      // What is held can always be seen and given up.
      const needsVotes =
        operation.type === 'acquire' || operation.type === 'renew' || operation.type === 'advance';
      const refusal = (): Error | undefined => (needsVotes ? this.duplicates.refusal : undefined);
      if (refusal()) return answer(index, refusal() as Error);
      this.apply(operation).then(
        (reply) => answer(index, refusal() ?? reply),
        (error) => answer(index, toError(error)),
      );
    });
    // At once, so that the servers work while the engine builds its next batch.
    for (const server of this.quorum.servers) server.flush();
  }

  async ping(): Promise<void> {
    if (!this.duplicates.refusal) await ping(this.quorum);
    if (this.duplicates.refusal) throw this.duplicates.refusal;
  }

  scanPrefixes(): AsyncIterable<readonly string[]> {
    return scanPrefixes(this.quorum);
  }

  async *scan(kind: 'lock' | 'record', keyPrefix: string): AsyncIterable<string[]> {
    for await (const page of scan(this.quorum, kind, keyPrefix)) yield page.filter((key) => !isOwnKey(key));
  }

  async close(): Promise<void> {
    this.quorum.closed = true;
    this.requests.close();
    await Promise.all(this.quorum.servers.map((server) => server.close()));
  }

  private apply(operation: Operation): Promise<Reply> {
    switch (operation.type) {
      case 'acquire':
        return this.requests.acquire(operation);
      case 'renew':
        return this.requests.renew(operation);
      case 'release':
        return this.requests.release(operation);
      case 'revoke':
        return revoke(this.quorum, operation);
      case 'inspect':
        return inspect(this.quorum, operation.key);
      case 'advance':
        return this.records.advance(operation);
    }
  }

  private connect(store: LockStore, index: number): Server {
    const { listener } = this.context;
    const connection = store.connect({
      ...this.context,
      // It has no `granted`, since one server's grant is no proof.
      listener: {
        wake: (key, copyId = '') => {
          const id = requestIdOf(copyId);
          const request = this.requests.get(id);
          if (request?.won) request.spread();
          else listener.wake(key, id);
        },
        revoked: (key) => listener.revoked(key),
        resumed: () => {
          this.duplicates.check(server);
          this.requests.spreadAfresh();
          listener.resumed();
        },
        reset: () => listener.reset(),
      },
    });
    const server = new Server(index, connection);
    return server;
  }
}
