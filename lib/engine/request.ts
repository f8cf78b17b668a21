import type { Replies } from '../stores/operations.js';
import { EXCLUSIVE, STORE_TIMEOUT } from '../stores/protocol.js';
import type { StoreFailure } from '../stores/store.js';
import type { Terms } from '../terms.js';
import { Grant } from './grant.js';
import { handBack } from './hand-back.js';
import type { Line } from './line.js';
import type { Linked } from '../support/list.js';
import { now } from './schedule.js';
import { localDeadline } from './watchdog.js';

/** A line's request for one grant. It is sent again, under the same id, until it is granted or cancelled. */
export class Request implements Linked<Request> {
  previous: Request | undefined = undefined;
  next: Request | undefined = undefined;
  readonly id: string;
  readonly permits: number;
  /** The store has said that it must wait. */
  queued = false;
  failed = false;
  /** An attempt went unanswered, and may still reach the store. */
  inDoubt = false;
  sentAt = 0;
  /** The store may have a place or a grant under this id. */
  private known = false;
  private inFlight = false;
  private askAgain = false;
  private cancelled = false;

  constructor(
    readonly line: Line,
    readonly terms: Terms,
  ) {
    this.id = line.lane.runtime.nextId();
    this.permits = terms.permits;
    line.lane.addRequest(this);
  }

  ask(): void {
    if (this.inFlight) return;
    const { line, id, permits } = this;
    const { runtime, key } = line.lane;
    this.inFlight = true;
    this.askAgain = this.failed = false;
    this.sentAt = now();
    runtime.dispatcher.send(
      {
        type: 'acquire',
        key,
        id,
        permits,
        lease: line.lease,
        callers: line.callersBehind(this),
        floor: runtime.highestToken,
        label: this.terms.label,
      },
      (reply, failure) => this.answered(reply, failure),
    );
  }

  /** Asks even if an answer is on its way, since that may be older than the reason for asking. */
  askAfresh(): void {
    if (this.inFlight) this.askAgain = true;
    else this.ask();
  }

  cancel(): void {
    const { lane } = this.line;
    this.cancelled = true;
    lane.removeRequest(this);
    lane.runtime.handbacks.add();
    // A release must not race the acquire that it undoes.
    if (!this.inFlight) this.withdraw();
  }

  private answered(reply: Replies['acquire'] | undefined, failure: StoreFailure | undefined): void {
    this.inFlight = false;
    if (failure && !failure.untouched) this.inDoubt = true;
    this.known ||= reply ? reply.granted || !this.line.once : this.inDoubt;
    if (this.cancelled) return this.withdraw();

    const { line } = this;
    if (!reply) return this.fail(failure as StoreFailure);
    if (reply.granted) return this.accept(reply.token);
    line.lane.requestAnswered();
    if (reply.retryIn === 0) return this.ask();
    this.queued = true;
    if (!line.once) line.lane.pollWithin(reply.retryIn);
    line.refused();
    if (this.askAgain && !this.cancelled) this.ask();
  }

  private accept(token: number): void {
    const { line } = this;
    const { lane } = line;
    const time = now();
    if (time >= localDeadline(this.sentAt, line.lease)) {
      return this.fail(new Error(`its answer took longer than the lease of ${line.lease} ms`));
    }
    lane.removeRequest(this);
    lane.requestAnswered();
    // Those behind a shared grant may have been offered the lock too, by hints that were lost.
    if (this.permits !== EXCLUSIVE) lane.requests.first?.ask();
    line.granted(this, new Grant(this, token, time));
  }

  private fail(failure: StoreFailure): void {
    this.failed = true;
    this.line.lane.requestFailed(failure);
    if (failure.permanent) this.line.failForGood(failure);
  }

  private withdraw(): void {
    const { lease, lane } = this.line;
    const { runtime, key } = lane;
    const life = lease + STORE_TIMEOUT;
    if (this.known) {
      const bar = this.inDoubt ? life : 0;
      handBack(runtime, { type: 'release', key, id: this.id, token: 0, keep: 0, bar }, this.sentAt + life);
    }
    runtime.handbacks.done();
  }
}
