import type { Acquire, Release, Renew, Replies } from '../operations.js';
import { STORE_TIMEOUT } from '../protocol.js';
import type { Callback, Server } from './server.js';

/** The id by which the engine knows a request, given the id under which a server knows it. */
export function requestIdOf(copyId: string): string {
  return copyId.replace(/~\d+$/, '');
}

/** What a server may have under one id. An undo starts a new id, so that it cannot hit a later grant if it is late. */
interface Attempt {
  readonly id: string;
  /** The server may have a grant, whether or not that counts. */
  mayHold: boolean;
  /** An operation that can create a grant went unanswered, so the id must be refused for this long. */
  bar: number;
  /** It has been released or undone. */
  ended: boolean;
}

/** What one request has on one server: nothing, a place in the queue, or a grant. */
export class Copy {
  /** The token of the server's grant once that counts towards the majority, else 0. */
  token = 0;
  private attempt: Attempt;
  private undos = 0;

  constructor(
    readonly server: Server,
    private readonly key: string,
    private readonly requestId: string,
  ) {
    this.attempt = { id: requestId, mayHold: false, bar: 0, ended: false };
  }

  /** It still has the request's own id. */
  get original(): boolean {
    return this.undos === 0;
  }

  get mayHold(): boolean {
    return this.attempt.mayHold;
  }

  acquire(operation: Acquire, callback: Callback<Replies['acquire']>): void {
    const { attempt, key } = this;
    const { permits, lease, callers, floor, label, idle, resume } = operation;
    // A place that was given up on purpose does not return. `askedAt` is left out, since one server's grant is no proof.
    const returning = operation.returning && this.original;
    this.server.send(
      {
        type: 'acquire',
        key,
        id: attempt.id,
        permits,
        lease,
        callers,
        floor,
        label,
        idle,
        returning,
        resume,
      },
      (reply, failure) => {
        if (failure && !failure.untouched) attempt.bar = lease + STORE_TIMEOUT;
        const mayHold = reply ? reply.granted : attempt.bar > 0;
        attempt.mayHold ||= mayHold;
        // The release that followed may have overtaken it.
        if (attempt.ended && (mayHold || (reply && callers > 0))) this.drop(attempt);
        callback(reply, failure);
      },
    );
  }

  /** Tells the server the agreed token, after which its grant counts. Gives the token that it had, or 0. */
  confirm(operation: Renew, callback: Callback<number>): void {
    const { attempt } = this;
    this.server.send(this.addressed(operation), (stored, failure) => {
      if (stored !== undefined && attempt === this.attempt)
        this.token = stored && Math.max(stored, operation.token);
      callback(stored, failure);
    });
  }

  /** Renews or releases, and gives whether the server has had the grant ever since it began to count. */
  vote(operation: Renew | Release, callback: Callback<boolean>): void {
    const { attempt } = this;
    const note: Callback<number> = (stored, failure) => {
      if (stored === undefined) return callback(undefined, failure);
      if (attempt !== this.attempt || this.token === 0) return callback(false);
      const expected = Math.max(this.token, operation.token);
      // A token that is larger than expected belongs to a new grant, which a stray acquire has made.
      this.token = stored > 0 && stored <= expected ? expected : 0;
      callback(this.token > 0);
    };
    if (operation.type === 'release') return this.release(attempt, this.addressed(operation), note);
    attempt.mayHold ||= operation.restore;
    this.server.send(this.addressed(operation), note);
  }

  /** Gives up the grant or the place in the queue. The copy can be used again. */
  undo(): void {
    this.drop(this.attempt);
    this.attempt = { id: `${this.requestId}~${++this.undos}`, mayHold: false, bar: 0, ended: false };
    this.token = 0;
  }

  /** `operation` under this server's id. Its token is not below the server's own, which would take a slower script. */
  private addressed<O extends Renew | Release>(operation: O): O {
    const restores = operation.type === 'renew' && operation.restore;
    const token = restores ? operation.token : Math.max(operation.token, this.token);
    return this.original && token === operation.token
      ? operation
      : { ...operation, id: this.attempt.id, token };
  }

  private drop(attempt: Attempt): void {
    this.release(attempt, { type: 'release', key: this.key, id: attempt.id, token: 0, keep: 0, bar: 0 });
  }

  private release(attempt: Attempt, operation: Release, callback?: Callback<number>): void {
    const barring = attempt.bar > operation.bar ? { ...operation, bar: attempt.bar } : operation;
    attempt.ended = true;
    this.server.send(barring, (stored, failure) => {
      // The engine does not repeat a release that a majority took, and this server would be blocked for a lease.
      if (failure && attempt.mayHold && operation.keep === 0) {
        attempt.mayHold = false;
        this.server.deliverLater(barring);
      }
      callback?.(stored, failure);
    });
  }
}
