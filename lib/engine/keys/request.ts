import type { Replies } from '../../stores/operations.js';
import { IDLE_WAITER_TTL, STORE_TIMEOUT, WAITER_TTL } from '../../stores/protocol.js';
import type { StoreFailure } from '../../stores/store.js';
import type { Linked } from '../../support/list.js';
import type { Terms } from '../../terms.js';
import { localDeadline } from './lease.js';
import type { KeyServices } from './services.js';

/** What the store gave for a request. */
export interface Award {
  readonly token: number;
  /** The grant lasts `length` from this time on. */
  readonly sentAt: number;
  readonly length: number;
  /** It came in a hint, and has yet to be extended to a full lease. */
  readonly provisional: boolean;
}

export interface RequestOwner<Queue> {
  readonly key: string;
  readonly services: KeyServices;
  /** Whether nothing has happened on the key for a while, so that the next poll may be far off. */
  isIdleAt(time: number): boolean;
  isOldest(request: Request<Queue>): boolean;
  /** How many calls wait behind the request. With 0 it takes no place in the store's queue. */
  callersBehind(request: Request<Queue>): number;
  requestGranted(request: Request<Queue>, award: Award): void;
  requestRefused(request: Request<Queue>, retryIn: number): void;
  requestFailed(request: Request<Queue>, failure: StoreFailure): void;
}

/** A request for one grant. It is sent again, under the same id, until it is granted or cancelled. */
export class Request<Queue> implements Linked<Request<Queue>> {
  previous: Request<Queue> | undefined = undefined;
  next: Request<Queue> | undefined = undefined;
  readonly id: string;
  /** `asking`: an answer is on its way. `refused` and `failed` say how the last attempt ended. */
  state: 'new' | 'asking' | 'refused' | 'failed' | 'cancelled' = 'new';
  /** The store has said at least once that it must wait. */
  queued = false;
  /** The store's last answer was that it has not decided yet. */
  undecided = false;
  /** The last answer was to an idle attempt, so it may be seconds old. */
  idle = false;
  /** What the store may have under this id. `in-doubt`: an unanswered attempt may still reach it. */
  trace: 'none' | 'stored' | 'in-doubt' = 'none';
  private sentAt = 0;
  /** News that came while an answer was on its way, and that is newer than that answer may be. */
  private news: 'wake' | Award | undefined = undefined;

  constructor(
    private readonly owner: RequestOwner<Queue>,
    readonly queue: Queue,
    readonly terms: Terms,
    /** The id of the handed-off grant that it takes over. */
    private readonly resume: string | undefined,
  ) {
    this.id = owner.services.nextId();
  }

  ask(): void {
    if (this.state === 'asking' || this.state === 'cancelled') return;
    const { owner, id, resume } = this;
    const { services, key } = owner;
    const { permits, lease, label } = this.terms;
    const callers = owner.callersBehind(this);
    const time = (this.sentAt = services.timers.now());
    // Each returning request goes to the very front, so several would change places.
    const returning = this.queued && owner.isOldest(this);
    const idle = this.queued && owner.isIdleAt(time);
    const askedAt = Math.floor(time);
    const floor = services.highestToken;
    this.state = 'asking';
    services.transport.send(
      { type: 'acquire', key, id, permits, lease, callers, floor, label, askedAt, idle, returning, resume },
      (reply, failure) => {
        this.idle = idle;
        this.answered(reply, failure, callers > 0);
      },
    );
  }

  /** The lock may have come free. */
  wake(): void {
    if (this.state === 'asking') this.news ??= 'wake';
    else this.ask();
  }

  /** A hint says that the store has granted this request, under the short life of its place in the queue. */
  grantedByHint(token: number, askedAt: number): void {
    const length = Math.min(this.terms.lease, WAITER_TTL);
    this.takeUp({ token, sentAt: askedAt, length, provisional: true });
  }

  cancel(): void {
    const wasAsking = this.state === 'asking';
    this.state = 'cancelled';
    this.owner.services.transport.unreturned.add();
    // A release must not race the acquire that it undoes.
    if (!wasAsking) this.withdraw();
  }

  private takeUp(award: Award): void {
    // A release could overtake the acquire that is on its way, which would then take the lock for nobody.
    if (this.state === 'asking') this.news = award;
    // Half of its time must be left for the extension to get through. Otherwise asking gives a full lease.
    else if (this.owner.services.timers.now() > award.sentAt + award.length / 2) this.ask();
    else this.owner.requestGranted(this, award);
  }

  private answered(
    reply: Replies['acquire'] | undefined,
    failure: StoreFailure | undefined,
    takesPlace: boolean,
  ): void {
    if (failure && !failure.untouched) this.trace = 'in-doubt';
    else if (reply && (reply.granted || takesPlace) && this.trace === 'none') this.trace = 'stored';
    if (this.state === 'cancelled') return this.withdraw();

    const { owner, news, sentAt } = this;
    const { lease: length } = this.terms;
    this.news = undefined;
    this.undecided = reply?.granted === false && reply.retryIn === 0;
    if (!reply) return this.fail(failure as StoreFailure);
    if (reply.granted) {
      if (owner.services.timers.now() >= localDeadline(sentAt, length))
        return this.fail(new Error(`its answer took longer than the lease of ${length} ms`));
      return owner.requestGranted(this, { token: reply.token, sentAt, length, provisional: false });
    }
    this.state = 'refused';
    if (typeof news === 'object') return this.takeUp(news);
    if (this.undecided) return this.ask();
    this.queued = true;
    owner.requestRefused(this, reply.retryIn);
    if (news) this.ask();
  }

  private fail(failure: StoreFailure): void {
    this.state = 'failed';
    this.owner.requestFailed(this, failure);
  }

  private withdraw(): void {
    const { id, trace, owner } = this;
    const { transport, timers } = owner.services;
    const life = this.terms.lease + STORE_TIMEOUT;
    if (trace !== 'none') {
      const bar = trace === 'in-doubt' ? life : 0;
      transport.giveBack(
        { type: 'release', key: owner.key, id, token: 0, keep: 0, bar },
        timers.now() + Math.max(life, IDLE_WAITER_TTL),
      );
    }
    transport.unreturned.done();
  }
}
