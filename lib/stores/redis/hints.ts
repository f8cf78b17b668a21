import type { Redis } from 'ioredis';
import { deliverHint } from '../rules/hint.js';
import type { StoreContext } from '../store.js';
import type { ClientSource } from './client-factory.js';
import { decodeHint } from './codec.js';
import { isWithheld } from './failures.js';
import { Link } from './link.js';
import type { PrimarySettings } from './primary.js';

/** Heartbeats between tries at a channel that was denied. */
const RETRY_DENIED = 30;

/** Listens on this client's one channel, however many keys it waits for. */
export class Hints {
  private readonly link: Link;
  private retryIn = Infinity;
  private mayPublish = false;

  constructor(
    clients: ClientSource,
    private readonly settings: Pick<PrimarySettings, 'names' | 'dialect'>,
    private readonly context: StoreContext,
    /** Whether a grant on this key counts as soon as the server has made it. */
    private readonly isProof: (key: string) => boolean,
  ) {
    this.link = new Link(clients, {
      prepare: (client) => this.prepare(client),
      heartbeat: (client) => (--this.retryIn <= 0 ? this.subscribe(client) : client.ping()),
    });
    this.link.start();
  }

  /** Whether every hint arrives. Another library that shares the locks may release them without one. */
  get complete(): boolean {
    const subscribed = this.link.ready !== undefined && this.retryIn === Infinity;
    return subscribed && this.mayPublish && !this.settings.dialect.listen;
  }

  /** Writes may have been lost. A primary that was replaced may keep its subscribers, and tell them nothing. */
  reset(): void {
    this.link.drop();
    this.context.listener.reset();
  }

  close(): Promise<void> {
    return this.link.close();
  }

  private get channel(): string {
    return this.settings.names.channelPrefix + this.context.client;
  }

  private async prepare(client: Redis): Promise<void> {
    // The other processes log in as we do, so they may publish if we may.
    this.mayPublish = await isAllowed(client.publish(this.channel, ''));
    await this.subscribe(client.on('message', (_channel: string, message: string) => this.hear(message)));
  }

  private async subscribe(client: Redis): Promise<void> {
    const { names, dialect } = this.settings;
    client.removeAllListeners('pmessage');
    const subscribed = client
      .subscribe(this.channel)
      .then(() => dialect.listen?.(client, names, this.context));
    // Waiters manage without hints, and another connection would be denied too.
    this.retryIn = (await isAllowed(subscribed)) ? Infinity : RETRY_DENIED;
    this.context.listener.resumed();
  }

  private hear(message: string): void {
    const decoded = decodeHint(message, this.settings.names);
    if (decoded) deliverHint(this.context.listener, decoded.key, decoded.hint, this.isProof(decoded.key));
  }
}

async function isAllowed(command: Promise<unknown>): Promise<boolean> {
  try {
    await command;
    return true;
  } catch (error) {
    if (isWithheld(error)) return false;
    throw error;
  }
}
