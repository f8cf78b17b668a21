import { clearTimeout, setTimeout } from 'node:timers';
import type { Redis } from 'ioredis';
import { toError } from '../../errors.js';
import { STORE_TIMEOUT } from '../protocol.js';
import { StoreError } from '../store.js';

const RECONNECT_DELAY = 100;

/** One connection to one server, replaced by a new one whenever it ends. */
export class Link {
  /** The client, while it is ready for commands. */
  ready: Redis | undefined;
  private client: Redis | undefined;
  private opening: Promise<Redis> | undefined;
  private timer: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(
    private readonly create: () => Redis,
    private readonly prepare: (client: Redis) => Promise<void>,
  ) {}

  /** The client once it is ready. Rejects if this attempt to connect fails. */
  open(): Promise<Redis> {
    if (this.closed) return Promise.reject(new StoreError('the connection is closed', { untouched: true }));
    return (this.opening ??= this.connect());
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.timer);
    this.client?.disconnect();
  }

  private async connect(): Promise<Redis> {
    const client = (this.client = this.create());
    let cause: Error | undefined;
    client.on('error', (error: Error) => (cause ??= error));
    client.once('end', () => this.ended());
    this.timer = setTimeout(() => client.disconnect(), STORE_TIMEOUT);
    try {
      await client.connect();
      await this.prepare(client);
      clearTimeout(this.timer);
      return (this.ready = client);
    } catch (error) {
      if (client.status !== 'end') client.disconnect();
      // Only the message is passed on: ioredis attaches the AUTH command, password included, to its errors.
      throw new StoreError((cause ?? toError(error)).message, { untouched: true });
    }
  }

  private ended(): void {
    this.ready = this.client = undefined;
    clearTimeout(this.timer);
    if (this.closed) return;
    const failure = Promise.reject(new StoreError('the connection to Redis was lost', { untouched: true }));
    this.opening = this.opening?.then(() => failure);
    for (const promise of [failure, this.opening]) promise?.catch(() => undefined);
    this.timer = setTimeout(() => {
      this.opening = undefined;
      this.open().catch(() => undefined);
    }, RECONNECT_DELAY);
  }
}
