import type { Operation } from '../operations.js';
import type { Answer, StoreConnection, StoreContext } from '../store.js';
import type { ClientFactory } from './client-factory.js';
import { listenForHints } from './hints.js';
import type { Link } from './link.js';
import { Primary, type PrimarySettings } from './primary.js';

/** One app's connections to a single primary, named directly or by Sentinel. */
export class ServerConnection implements StoreConnection {
  private readonly primary: Primary;
  private readonly hints: Link;

  constructor(clients: ClientFactory, settings: Omit<PrimarySettings, 'reset'>, context: StoreContext) {
    const reset = (): void => {
      // A primary that was replaced may keep its subscribers, and tell them nothing.
      this.hints.drop();
      context.listener.reset();
    };
    this.primary = new Primary(clients, { ...settings, reset });
    this.hints = listenForHints(clients, settings.script, context);
  }

  execute(operations: readonly Operation[], answer: Answer): void {
    this.primary.execute({ operations, answer });
  }

  ping(): Promise<void> {
    return this.primary.ping('ping');
  }

  scan(kind: 'lock' | 'record', keyPrefix: string): AsyncIterable<string[]> {
    return this.primary.scan(kind, keyPrefix);
  }

  async close(): Promise<void> {
    await Promise.all([this.primary.close(), this.hints.close()]);
  }
}
