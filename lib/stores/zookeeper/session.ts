import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import zookeeper, { type Client } from 'node-zookeeper-client';
import { watchForSilence } from '../silence.js';
import { StoreError } from '../store.js';
import { type ConnectionManager, managerOf, type ZookeeperSettings } from '../../settings/zookeeper.js';

/** Only an inbox depends on a session, so this is just how long a dead client's inbox stays. */
const SESSION_TIMEOUT = 10_000;
/** The library counts requests in 32 bits, and throws from a socket handler when they run out. */
const MAX_REQUESTS = 2 ** 30;
const GOODBYE_TIMEOUT = 250;
/** The library's number for a closed socket. */
const DISCONNECTED = 0;

type Done<T> = (error: unknown, result?: T) => void;

/**
 * One connection to one server. It ends at the first sign of trouble and is then replaced: the library would
 * wait for ever on a silent connection, and cannot recover from an expired session.
 */
export class Session {
  /** Why it is over. */
  ended: Error | undefined;
  private readonly client: Client;
  private readonly manager: ConnectionManager;
  private readonly pending = new Set<(error: Error) => void>();
  private requests = 0;

  constructor(
    server: string,
    credentials: ZookeeperSettings['credentials'],
    private readonly onEnd: () => void,
  ) {
    this.client = zookeeper.createClient(server, { sessionTimeout: SESSION_TIMEOUT, retries: 0 });
    this.manager = managerOf(this.client) as ConnectionManager;
    for (const { scheme, auth } of credentials) this.client.addAuthInfo(scheme, auth);
    this.client.once('authenticationFailed', () =>
      this.end(new StoreError('ZooKeeper refused the credentials', { permanent: true })),
    );
    this.manager.on('state', (state) => {
      if (state === DISCONNECTED)
        this.end(
          new Error(`there is no connection to ZooKeeper at ${server}, which must be a port without TLS`),
        );
    });
  }

  connect(): Promise<void> {
    return this.ask((client, done) => {
      client.once('connected', () => done(undefined)).connect();
      // The library's own reconnecting would outlive `close`.
      this.manager.connect = () => undefined;
    });
  }

  /** Makes one request. Gives `undefined` if ZooKeeper answers with one of the `expected` errors. */
  ask<T>(request: (client: Client, done: Done<T>) => void, ...expected: string[]): Promise<T | undefined> {
    if (++this.requests > MAX_REQUESTS) this.end(new Error('the ZooKeeper session is being replaced'));
    if (this.ended) return Promise.reject(this.ended);
    return new Promise((resolve, reject) => {
      const answered = watchForSilence('ZooKeeper', (failure) => this.end(failure));
      const done: Done<T> = (error, result) => {
        answered();
        this.pending.delete(done);
        const { name } = (error ?? {}) as { name?: string };
        if (!error) resolve(result);
        else if (expected.includes(name ?? '')) resolve(undefined);
        // The library's errors may hold a path, and so a key.
        else
          reject(
            this.ended ?? new StoreError(`ZooKeeper answered ${name}`, { permanent: name === 'NO_AUTH' }),
          );
      };
      this.pending.add(done);
      request(this.client, done);
    });
  }

  /** Tells the server if it can, so that the ephemeral node goes at once. */
  async close(): Promise<void> {
    const timer = setTimeout(() => this.end(new Error('the app has closed')), GOODBYE_TIMEOUT);
    if (this.client.getState() === zookeeper.State.SYNC_CONNECTED)
      await this.ask((client) => client.close()).catch(() => undefined);
    clearTimeout(timer);
    this.end(new Error('the app has closed'));
  }

  end(reason: Error): void {
    if (this.ended) return;
    this.ended = reason;
    for (const fail of this.pending) fail(reason);
    this.onEnd();
    // The library makes its socket a tick after `connect`, and clears its connect timer only on an error.
    setImmediate(() => this.manager.socket?.destroy(reason));
  }
}
