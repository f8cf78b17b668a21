import type { Operation } from '../operations.js';
import type { Answer, StoreConnection, StoreContext } from '../store.js';
import type { ClientFactory } from './client-factory.js';
import { Hints } from './hints.js';
import { addressAuthority } from './primary-check.js';
import { Primary, type PrimarySettings } from './primary.js';
import { scanKeys, scanPrefixes } from './scans.js';
import { Sentinels } from './sentinels.js';

/** One app's connections to a single primary, named directly or by Sentinel. */
export class ServerConnection implements StoreConnection {
  private readonly sentinels: Sentinels | undefined;
  private readonly primary: Primary;
  private readonly hints: Hints;

  constructor(
    clients: ClientFactory,
    private readonly settings: PrimarySettings,
    context: StoreContext,
    foundCluster: () => void,
  ) {
    this.sentinels = Sentinels.of(clients);
    this.primary = new Primary(this.sentinels ?? clients, settings, {
      authority: this.sentinels ?? addressAuthority(clients),
      serves: () => true,
      reset: () => this.hints.reset(),
      foundCluster,
    });
    this.hints = new Hints(this.sentinels ?? clients, settings, context, () => this.primary.grantsAtOnce);
  }

  get deliversHints(): boolean {
    return this.hints.complete;
  }

  /** Settles with the present attempt to connect. */
  opened(): Promise<unknown> {
    return this.primary.link.open();
  }

  execute(operations: readonly Operation[], answer: Answer): void {
    this.primary.execute({ operations, answer });
  }

  ping(): Promise<void> {
    return this.primary.ping();
  }

  scan(kind: 'lock' | 'record', keyPrefix: string): AsyncIterable<string[]> {
    return scanKeys(this.primary, this.settings.names, kind, keyPrefix);
  }

  scanPrefixes(): AsyncIterable<string[]> {
    return scanPrefixes(this.primary);
  }

  async close(): Promise<void> {
    await Promise.all([this.primary.close(), this.hints.close(), this.sentinels?.close()]);
  }
}
