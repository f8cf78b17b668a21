import type pg from 'pg';
import { deliverHint, parseHint } from '../rules/hint.js';
import { STORE_TIMEOUT } from '../protocol.js';
import { type Dialect, fromHex } from '../sql/dialect.js';
import { Repeater } from '../document/repeater.js';
import { Session } from '../sql/session.js';
import { SqlConnection } from '../sql/sql-connection.js';
import type { StoreContext } from '../store.js';
import { channelOf, notify } from './postgres-dialect.js';
import { openPostgres } from './postgres-driver.js';

const ECHO_INTERVAL = 2 * STORE_TIMEOUT;
const FIRST_RETRY = 500;
const SLOWEST_RETRY = 60_000;

/**
 * Hears hints by LISTEN, on one more session. That can succeed and deliver nothing, as behind a transaction
 * pooler or on a silent connection, so it is trusted only while echoes sent from another session come back.
 */
export class ListeningConnection extends SqlConnection {
  private readonly checks = new Repeater(() => this.check());
  private session: Session | undefined;
  private awaitsEcho = false;
  private retryDelay = FIRST_RETRY;

  constructor(
    private readonly dialect: Dialect,
    context: StoreContext,
    private readonly config: pg.ClientConfig,
  ) {
    super(dialect, context);
    this.checks.within(0);
  }

  override close(): Promise<void> {
    this.checks.stop();
    this.session?.close();
    return super.close();
  }

  private async check(): Promise<void> {
    if (this.awaitsEcho) {
      this.retryDelay = Math.min(this.retryDelay * 4, SLOWEST_RETRY);
      return this.startOver();
    }
    try {
      if (!this.session) await this.listen();
      this.awaitsEcho = true;
      await this.sessions.use((session) => session.read([`SELECT ${notify(this.context.client, 'echo')}`]));
      this.checks.within(ECHO_INTERVAL);
    } catch {
      this.startOver();
    }
  }

  private async listen(): Promise<void> {
    const open: Dialect['open'] = (onLost) =>
      openPostgres(this.config, onLost, (payload) => this.hear(payload));
    const session = (this.session = new Session({ ...this.dialect, open }, () => this.startOver()));
    await session.connect();
    await session.read([`LISTEN "${channelOf(this.context.client)}"`]);
  }

  private startOver(): void {
    this.session?.close();
    this.session = undefined;
    this.awaitsEcho = false;
    this.offers.setNeeded(true);
    this.checks.within(this.retryDelay);
  }

  private hear(payload: string): void {
    const { listener } = this.context;
    const heard = parseHint(payload);
    if (heard) return deliverHint(listener, fromHex(heard.name), heard.hint, false);
    if (!payload.startsWith('echo') || !this.session) return;
    if (this.offers.setNeeded(false)) listener.resumed();
    this.awaitsEcho = false;
    this.retryDelay = FIRST_RETRY;
  }
}
