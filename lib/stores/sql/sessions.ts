import { StoreError } from '../store.js';
import type { Dialect } from './dialect.js';
import { Session } from './session.js';

/** Two for locks, and one so that polls, pings and clean-up do not take theirs. */
export const MAX_SESSIONS = 3;

/** The store's own few connections. The app's pool may be used up by the very work that holds the locks. */
export class Sessions {
  private readonly all = new Set<Session>();
  private readonly idle: Session[] = [];
  private readonly waiting: (() => void)[] = [];
  private free = MAX_SESSIONS;
  private closed = false;

  constructor(
    private readonly dialect: Dialect,
    private readonly prepare: (session: Session) => Promise<void>,
    /** A session that worked has failed. */
    private readonly onTrouble: () => void,
  ) {}

  async use<T>(task: (session: Session) => Promise<T>): Promise<T> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((resolve) => this.waiting.push(resolve));
    let session: Session | undefined;
    try {
      session = this.idle.pop() ?? (await this.open());
      const result = await task(session);
      if (!session.closed) this.idle.push(session);
      return result;
    } catch (error) {
      // It may be in a transaction, or on a server that is no longer the primary.
      if (session) this.drop(session);
      throw error;
    } finally {
      const next = this.waiting.shift();
      if (next) next();
      else this.free++;
    }
  }

  close(): void {
    this.closed = true;
    for (const session of this.all) this.end(session);
    this.idle.length = 0;
  }

  private async open(): Promise<Session> {
    if (this.closed) throw new StoreError('the app has closed', { untouched: true, permanent: true });
    let ready = false;
    const session: Session = new Session(this.dialect, () => ready && this.drop(session));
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
    this.all.delete(session);
    session.close();
  }
}
