import { LockUnavailableError } from '../errors.js';
import { EXCLUSIVE } from '../stores/protocol.js';
import type { StoreFailure } from '../stores/store.js';
import type { Grant } from './grant.js';
import type { Lane } from './lane.js';
import { List } from '../support/list.js';
import { Request } from './request.js';
import { type Alarm, now } from './schedule.js';
import type { Queue, Waiter } from './waiter.js';

/** A semaphore's line asks for several permits at once, up to this many. */
const MAX_REQUESTS = 1024;
/** A turn's last body usually ends within this, and the next request then shares a batch with the release. */
const LAST_BODY = 2;
/** About how many short bodies a grant gets through while a confirmation goes to the store and back. */
const BODIES_PER_TRIP = 3;
/**
 * After waiting for a permit, a line asks for one at a time for this long. Where permits change hands that fast,
 * one process would otherwise get them all, run out of callers, and hand them all on.
 */
const RATIONING = 50;

/**
 * Local callers of one key, in arrival order, that the store sees as one waiter. They pass each grant among
 * themselves for one turn, after which the line asks the store again, behind the other processes.
 */
export class Line implements Queue, Alarm {
  dueAt = 0;
  slot = -1;
  readonly waiters = new List<Waiter>();
  /** A call has arrived under a grant that had already confirmed others, as those of workers in a loop do. */
  callersReturn = false;
  private readonly requests: Request[] = [];
  private grants = 0;
  private rationedUntil: number | undefined = undefined;
  /** The newest grant, the only one that readers may join. */
  private latest: Grant | undefined = undefined;
  private overdue: Waiter[] | undefined = undefined;
  private retired = false;

  constructor(
    readonly lane: Lane,
    readonly lease: number,
    /** `EXCLUSIVE` for writers and readers alike, since an exclusive grant can serve both. */
    readonly permits: number,
    readonly once: boolean,
  ) {}

  get failure(): StoreFailure | undefined {
    return this.requests.length > 0 ? this.lane.failure : undefined;
  }

  get blocked(): boolean {
    return this.requests[0]?.queued ?? true;
  }

  /** The waiters that one grant can count on, since the line's other grants will not have taken them. */
  get spareWaiters(): number {
    return this.waiters.size - BODIES_PER_TRIP * (this.grants - 1);
  }

  join(waiter: Waiter): void {
    if (this.permits === EXCLUSIVE && this.latest?.confirmations.settled) this.callersReturn = true;
    this.waiters.push(waiter);
    waiter.standIn(this);
    this.lane.recount();
    this.serve(this.latest);
  }

  leave(waiter: Waiter): void {
    this.waiters.remove(waiter);
    this.lane.recount();
    this.serve(this.latest);
  }

  awaitVerdict(waiter: Waiter): void {
    (this.overdue ??= []).push(waiter);
  }

  /** How many calls wait behind `request`, for `inspect`. */
  callersBehind(request: Request): number {
    if (this.once) return 0;
    return request === this.requests[0] ? Math.max(1, this.waiters.size - this.requests.length + 1) : 1;
  }

  granted(request: Request, grant: Grant): void {
    this.requests.splice(this.requests.indexOf(request), 1);
    this.grants++;
    this.latest = grant;
    const decided = this.requests.length === 0 && this.rationedUntil === undefined;
    this.rationedUntil = request.queued && this.permits !== EXCLUSIVE ? now() + RATIONING : undefined;
    this.serve(grant);
    if (decided) this.dismissOverdue();
  }

  /** The store says that somebody else has the lock. */
  refused(): void {
    const waiter = this.waiters.first;
    if (this.once) waiter?.giveUp(waiter.busy());
    else this.dismissOverdue();
  }

  failForGood(failure: StoreFailure): void {
    for (const waiter of this.waiters.toArray().reverse()) {
      waiter.giveUp(LockUnavailableError.causedBy(failure, waiter.call.keys));
    }
  }

  /** Lets in whoever `grant` has room for, gives back what nobody can use, and asks for what is missing. */
  serve(grant: Grant | undefined): void {
    if (grant) {
      const time = now();
      for (let head = this.waiters.first; head && grant.hasRoomFor(head, time); head = this.waiters.first) {
        this.waiters.remove(head);
        head.admit(grant.enter(head.call.terms));
      }
      grant.settle(time, this.waiters.size > 0);
    }
    this.ask();
    if (this.waiters.size === 0 && this.grants === 0 && !this.retired) {
      this.retired = true;
      this.lane.retire(this);
    }
  }

  /** Gives up at once what is only kept for callers that may come back. */
  stopExpecting(): void {
    if (!this.callersReturn) return;
    this.callersReturn = false;
    this.serve(this.latest);
  }

  grantEnded(grant: Grant): void {
    this.grants--;
    if (this.latest === grant) this.latest = undefined;
  }

  /** The turn is over, or the rationing. */
  ring(): void {
    this.serve(this.latest);
  }

  private ask(): void {
    const { requests } = this;
    const { schedule } = this.lane.runtime;
    const head = this.waiters.first;
    if (this.rationedUntil !== undefined && now() >= this.rationedUntil) this.rationedUntil = undefined;
    let wanted = Math.min(this.waiters.size, this.permits, MAX_REQUESTS);
    if (head && this.permits === EXCLUSIVE && this.latest?.mayPassTo(head, now())) {
      wanted = 0;
      schedule.bringForward(this, this.latest.turnEnd + LAST_BODY);
    } else if (head && this.rationedUntil !== undefined) {
      schedule.set(this, this.rationedUntil);
    } else {
      schedule.clear(this);
    }
    const permits = head?.call.terms.permits;
    if (requests[0] && requests[0].permits !== permits)
      for (const stale of requests.splice(0)) stale.cancel();
    while (requests.length > wanted) requests.pop()?.cancel();
    while (head && requests.length < (this.rationedUntil === undefined ? wanted : 1)) {
      const request = new Request(this, head.call.terms);
      requests.push(request);
      request.ask();
    }
  }

  private dismissOverdue(): void {
    const { overdue } = this;
    if (!overdue) return;
    this.overdue = undefined;
    for (const waiter of overdue.reverse()) if (waiter.queue) waiter.giveUp(waiter.busy());
  }
}
