import type { Acquire, Release, Renew, Replies } from '../operations.js';
import { STORE_TIMEOUT } from '../protocol.js';
import type { StoreFailure } from '../store.js';
import type { Member } from './member.js';

/** The lease of a grant on one server until a majority has agreed, so that one left over is soon gone. */
export const TRIAL_LEASE = STORE_TIMEOUT;

/** The id by which the engine knows a request, given the id under which a server knows it. */
export function requestIdOf(seatId: string): string {
  return seatId.replace(/~\d+$/, '');
}

/** What one request has on one server: nothing, a place in the queue, or a grant. */
export class Seat {
  /** The token of the server's grant once that counts towards the majority, else 0. */
  token = 0;
  /** The server may have a grant that does not count, and has to give it up before it can grant anew. */
  restored = false;
  /** Changes with each undo, so that an undo that is held up on its way cannot hit a later grant. */
  private id: string;
  private undone = 0;
  private released = false;
  private owing = false;
  /** A confirmation has gone unanswered, so the server may have the grant for a whole lease. */
  private inDoubt = false;

  constructor(
    readonly member: Member,
    private readonly key: string,
    private readonly requestId: string,
  ) {
    this.id = requestId;
  }

  async acquire(operation: Acquire): Promise<Replies['acquire']> {
    const { id } = this;
    const reply = await this.member.ask({ ...operation, id, lease: Math.min(operation.lease, TRIAL_LEASE) });
    // The release that followed may have overtaken it.
    if ((this.released || id !== this.id) && (reply.granted || operation.callers > 0)) this.drop(id);
    return reply;
  }

  /** Extends a trial grant and tells the server the agreed token. Gives the token that it had, or 0. */
  async confirm(operation: Renew): Promise<number> {
    const { id } = this;
    let stored: number;
    try {
      stored = await this.member.ask({ ...operation, id });
    } catch (error) {
      this.inDoubt ||= !(error as StoreFailure).untouched;
      throw error;
    }
    if (id === this.id) this.token = stored && Math.max(stored, operation.token);
    return stored;
  }

  /** Renews or releases, and gives whether the server has had the grant ever since it was confirmed. */
  async vote(operation: Renew | Release): Promise<boolean> {
    const { id } = this;
    if (operation.type === 'release') this.released = true;
    else this.restored ||= operation.restore;
    let stored: number;
    try {
      stored = await this.member.ask({ ...operation, id });
    } catch (error) {
      // The engine does not repeat a release that a majority took, and this server would be blocked for a lease.
      if (
        operation.type === 'release' &&
        operation.keep === 0 &&
        (this.token > 0 || this.restored || this.inDoubt) &&
        !this.owing
      ) {
        this.owing = true;
        this.member.owe({ ...operation, id });
      }
      throw error;
    }
    if (id !== this.id || this.token === 0) return false;
    const expected = Math.max(this.token, operation.token);
    // A token that is larger than expected belongs to a new grant, which a stray acquire has made.
    this.token = stored > 0 && stored <= expected ? expected : 0;
    return this.token > 0;
  }

  /** Gives up the grant or the place in the queue. The seat can be used again. */
  undo(): void {
    this.drop(this.id);
    this.id = `${this.requestId}~${++this.undone}`;
    this.token = 0;
    this.restored = false;
  }

  private drop(id: string): void {
    this.member.tell({ type: 'release', key: this.key, id, token: 0, keep: 0, bar: 0 });
  }
}
