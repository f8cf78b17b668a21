import { now } from '../../support/clock.js';
import { StoreError } from '../store.js';
import type { Dialect } from './dialect.js';
import { Session } from './session.js';

/** The sessions that use the table. One more is opened while some are abandoned, to ask about those. */
export const WORKING_SESSIONS = 2;
const INQUIRY_INTERVAL = 250;

/**
 * The store's own few connections. The app's pool may be used up by the very work that holds the locks.
 *
 * A server that waits for a lock, a standby or its disk does not notice that the client has hung up. So a session
 * that was closed during a statement is abandoned: it keeps its place until the server says that it is not busy.
 */
export class Sessions {
  private readonly all = new Set<Session>();
  private readonly idle: Session[] = [];
  private readonly waiting: (() => void)[] = [];
  /** By the server's ids. */
  private readonly abandoned = new Set<number>();
  private running = 0;
  private inquirer: Session | undefined;
  private inquiry: Promise<void> | undefined;
  private inquiredAt = -Infinity;
  private closed = false;

  constructor(
    private readonly dialect: Dialect,
    private readonly prepare: (session: Session) => Promise<void>,
    /** A session that worked has failed. */
    private readonly onTrouble: () => void,
  ) {}

  async use<T>(task: (session: Session) => Promise<T>): Promise<T> {
    while (this.running + this.abandoned.size >= WORKING_SESSIONS) await this.waitForPlace();
    if (this.abandoned.size > 0 && now() - this.inquiredAt > INQUIRY_INTERVAL)
      this.inquire().catch(() => undefined);
    this.running++;
    let session: Session | undefined;
    try {
      session = this.idle.pop() ?? (await this.open());
      const result = await task(session);
      if (session.closed) this.end(session);
      else this.idle.push(session);
      return result;
    } catch (error) {
      // It may be in a transaction, or on a server that is no longer the primary.
      if (session) this.drop(session);
      throw error;
    } finally {
      this.running--;
      for (const wake of this.waiting.splice(0)) wake();
    }
  }

  close(): void {
    this.closed = true;
    this.inquirer?.close();
    for (const session of this.all) this.end(session);
    this.idle.length = 0;
  }

  private async waitForPlace(): Promise<void> {
    if (this.running > 0) return new Promise((resolve) => this.waiting.push(resolve));
    await this.inquire();
    if (this.abandoned.size < WORKING_SESSIONS) return;
    const cause = 'they may wait for a lock on the table, a synchronous standby or the disk';
    throw new StoreError(`the database has not finished earlier statements: ${cause}`, { untouched: true });
  }

  private inquire(): Promise<void> {
    return (this.inquiry ??= this.forgetFinished().finally(() => {
      this.inquiry = undefined;
      this.inquiredAt = now();
    }));
  }

  private async forgetFinished(): Promise<void> {
    const ids = [...this.abandoned];
    let session = this.inquirer;
    if (!session || session.closed) {
      session = this.inquirer = this.newSession(() => undefined);
      await session.connect().catch((error: unknown) => {
        this.inquirer?.close();
        throw error;
      });
    }
    // A server that refuses to tell must not stop the store for ever.
    const results = await session.read([this.dialect.busySessions(ids)]).catch((error: unknown) => {
      if (session.closed) throw error;
      return [];
    });
    const busy = results.flat(2).map(Number);
    for (const id of ids) if (!busy.includes(id)) this.abandoned.delete(id);
    if (this.abandoned.size === 0) session.close();
  }

  private newSession(onLost: () => void): Session {
    if (this.closed) throw new StoreError('the app has closed', { untouched: true, permanent: true });
    return new Session(this.dialect, onLost);
  }

  private async open(): Promise<Session> {
    let ready = false;
    const session: Session = this.newSession(() => ready && this.drop(session));
    this.all.add(session);
    try {
      await session.connect();
      await this.prepare(session);
    } catch (error) {
      this.end(session);
      throw error;
    }
    ready = true;
    return session;
  }

  /** Idle sessions go too: what broke one has likely broken all, and each would cost a timeout to find out. */
  private drop(session: Session): void {
    if (!this.all.has(session)) return;
    for (const each of [session, ...this.idle.splice(0)]) this.end(each);
    this.onTrouble();
  }

  private end(session: Session): void {
    if (!this.all.delete(session)) return;
    session.close();
    if (session.abandonedId !== undefined && !this.closed) this.abandoned.add(session.abandonedId);
  }
}
