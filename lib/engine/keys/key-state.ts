import { EXCLUSIVE, READ, WAITER_TTL } from '../../stores/protocol.js';
import type { StoreFailure } from '../../stores/store.js';
import { List } from '../../support/list.js';
import type { Alarm } from '../../support/timers.js';
import { CallQueue, type WaitingCall } from './call-queue.js';
import { Grant, type GrantOwner } from './grant.js';
import {
  confirmationDelay,
  MAX_REQUESTS,
  MAX_SHARED_QUEUES,
  mayPassOn,
  nextStep,
  RECOUNT_DELAY,
} from './policy.js';
import { type Award, Request, type RequestOwner } from './request.js';
import type { KeyServices } from './services.js';

/** Asking again is the sign of life that keeps our places in the store's queue, and makes up for lost hints. */
const POLL_INTERVAL = Math.floor(WAITER_TTL / 4);
const FIRST_RETRY = 25;

/** Why a call still waits: somebody has the lock, the store has not answered or not decided, or it fails. */
export type Standing = 'blocked' | 'unanswered' | 'undecided' | StoreFailure;

/** Owns all that this process has going on one key: its waiting calls, its requests to the store, and its grants. */
export class KeyState implements RequestOwner<CallQueue>, GrantOwner<CallQueue>, Alarm {
  dueAt = 0;
  slot = -1;
  readonly grants = new List<Grant<CallQueue>>();
  /** Oldest first. Only the oldest is polled, however many there are. */
  private readonly requests = new List<Request<CallQueue>>();
  /** Built at the first hint, since most keys never get one. */
  private requestsById: Map<string, Request<CallQueue>> | undefined = undefined;
  private sharedQueues: CallQueue[] = [];
  private queues = 0;
  /** From the first failed request until one is answered. */
  private failing: { failure: StoreFailure; retryDelay: number } | undefined = undefined;
  /** When a request was last made or woken. */
  private activeAt = 0;

  constructor(
    readonly services: KeyServices & { forget(key: string): void },
    readonly key: string,
  ) {}

  // Waiting calls

  join(call: WaitingCall): void {
    const queue = (call.queue = this.queueFor(call));
    queue.calls.push(call);
    this.queueChanged(queue);
  }

  leave(call: WaitingCall): void {
    const queue = call.queue as CallQueue;
    call.queue = undefined;
    queue.calls.remove(call);
    this.queueChanged(queue);
  }

  standingOf(call: WaitingCall): Standing {
    const [request] = (call.queue as CallQueue).requests;
    if (!request) return 'blocked';
    if (this.failing) return this.failing.failure;
    if (request.undecided) return 'undecided';
    return request.queued && !request.idle ? 'blocked' : 'unanswered';
  }

  /** The wait of `call` is over. It gives up as soon as the store says that the key is busy. */
  awaitAnswer(call: WaitingCall): void {
    const queue = call.queue as CallQueue;
    (queue.overdue ??= []).push(call);
    if (queue.requests[0]?.idle) this.wake(queue.requests[0].id);
  }

  waitingCalls(): WaitingCall[] {
    const queues = new Set([...this.sharedQueues, ...this.requests.toArray().map(({ queue }) => queue)]);
    return [...queues].flatMap(({ calls }) => calls.toArray());
  }

  // Hints from the store

  /** Asks again for the request with this id. Any other id is a question whether this process is still alive. */
  wake(id?: string): void {
    this.activeAt = this.services.timers.now();
    ((id === undefined ? undefined : this.requestWith(id)) ?? this.requests.first)?.wake();
  }

  granted(id: string, token: number, askedAt: number): void {
    this.requestWith(id)?.grantedByHint(token, askedAt);
  }

  // Requests

  isIdleAt(time: number): boolean {
    return !this.failing && time - this.activeAt >= WAITER_TTL && this.services.transport.deliversHints;
  }

  isOldest(request: Request<CallQueue>): boolean {
    return request === this.requests.first;
  }

  callersBehind(request: Request<CallQueue>): number {
    const { asksOnce, calls, requests } = request.queue;
    if (asksOnce) return 0;
    return request === requests[0] ? Math.max(1, calls.size - requests.length + 1) : 1;
  }

  requestGranted(request: Request<CallQueue>, award: Award): void {
    const { queue } = request;
    const { services } = this;
    queue.requests.splice(queue.requests.indexOf(request), 1);
    this.dropRequest(request);
    this.storeAnswered();
    // Those behind a shared grant may have been offered the lock too, by hints that were lost.
    if (request.terms.permits !== EXCLUSIVE) this.requests.first?.ask();
    if (award.token > services.highestToken) services.highestToken = award.token;

    const wasLast = queue.requests.length === 0;
    const grant = (queue.latest = new Grant(this, request, award, services.timers.now()));
    queue.grants++;
    this.grants.push(grant);
    this.review(grant);
    if (wasLast) this.dismissOverdue(queue);
  }

  requestRefused({ queue, idle }: Request<CallQueue>, retryIn: number): void {
    this.storeAnswered();
    if (queue.asksOnce) return queue.calls.first?.turnAway();
    this.pollWithin(idle ? retryIn : Math.min(retryIn, POLL_INTERVAL));
    this.dismissOverdue(queue);
  }

  requestFailed({ queue }: Request<CallQueue>, failure: StoreFailure): void {
    const retryDelay = this.failing?.retryDelay ?? FIRST_RETRY;
    this.failing = { failure, retryDelay };
    this.pollWithin(retryDelay);
    if (failure.permanent) for (const call of queue.calls.toArray().reverse()) call.turnAway(failure);
  }

  /** It is time to poll. */
  ring(): void {
    if (this.failing) this.failing.retryDelay = Math.min(this.failing.retryDelay * 2, POLL_INTERVAL);
    this.requests.first?.ask();
  }

  // Grants

  /** Does with `grant` what the policy says, until there is nothing more to do, and asks for what is still missing. */
  review(grant: Grant<CallQueue>): void {
    const { queue } = grant;
    const time = this.services.timers.now();
    while (grant.state !== 'released') {
      const next = queue.calls.first;
      const step = nextStep(grant, next?.terms.permits, time);
      if (step === 'pass-on') this.passOn(grant, next as WaitingCall);
      else if (step === 'downgrade') grant.downgrade();
      else if (step === 'release') grant.release(time);
      else {
        const { unasked } = grant.confirmations;
        if (unasked > 0) grant.confirm(confirmationDelay(unasked, queue.calls.size));
        grant.reviewAt(step);
        return this.updateRequests(queue, time);
      }
    }
    this.grants.remove(grant);
    queue.grants--;
    if (queue.latest === grant) queue.latest = undefined;
    // In the same batch as the release, which saves the hint's trip when the next waiter is one of ours.
    this.requests.first?.wake();
    this.updateRequests(queue, time);
  }

  private passOn(grant: Grant<CallQueue>, call: WaitingCall): void {
    grant.queue.calls.remove(call);
    call.queue = undefined;
    call.enter(grant, grant.issueToken(call.terms));
  }

  /** Calls that could pass a grant among themselves share a queue. Any other asks the store on its own. */
  private queueFor({ terms: { fair, maxHold, lease, permits }, asksOnce }: WaitingCall): CallQueue {
    const shares = !asksOnce && !fair && maxHold === Infinity;
    const queuePermits = permits === READ ? EXCLUSIVE : permits;
    if (shares) {
      for (const each of this.sharedQueues)
        if (each.lease === lease && each.permits === queuePermits) return each;
    }
    const queue = new CallQueue(lease, queuePermits, asksOnce);
    this.queues++;
    if (shares && this.sharedQueues.length < MAX_SHARED_QUEUES)
      this.sharedQueues = [...this.sharedQueues, queue];
    return queue;
  }

  private queueChanged(queue: CallQueue): void {
    const isPolling = this.slot >= 0;
    if (isPolling) this.pollWithin(RECOUNT_DELAY);
    if (queue.latest) this.review(queue.latest);
    else this.updateRequests(queue, this.services.timers.now());
  }

  /** Makes and cancels requests until there is one for each grant that the queue could use. */
  private updateRequests(queue: CallQueue, time: number): void {
    const { requests, calls, latest } = queue;
    const next = calls.first;
    const covered =
      !next || (queue.permits === EXCLUSIVE && latest && mayPassOn(latest, next.terms.permits, time));
    const needed = covered ? 0 : Math.min(calls.size, queue.permits, MAX_REQUESTS);
    // A request for a read cannot serve a write, or the reverse, so the queue then starts again at the back.
    const reusable = requests[0]?.terms.permits === next?.terms.permits ? needed : 0;
    while (requests.length > reusable) {
      const request = requests.pop() as Request<CallQueue>;
      this.dropRequest(request);
      request.cancel();
    }
    while (next && requests.length < needed) {
      const request = new Request(this, queue, next.terms, next.resume);
      this.activeAt = time;
      requests.push(request);
      this.requests.push(request);
      this.requestsById?.set(request.id, request);
      request.ask();
    }
    if (!next && queue.grants === 0 && !queue.closed) this.closeQueue(queue);
  }

  private closeQueue(queue: CallQueue): void {
    queue.closed = true;
    if (--this.queues === 0) this.services.forget(this.key);
    else if (this.sharedQueues.includes(queue))
      this.sharedQueues = this.sharedQueues.filter((each) => each !== queue);
  }

  private requestWith(id: string): Request<CallQueue> | undefined {
    this.requestsById ??= new Map(this.requests.toArray().map((request) => [request.id, request]));
    return this.requestsById.get(id);
  }

  private dropRequest(request: Request<CallQueue>): void {
    this.requests.remove(request);
    this.requestsById?.delete(request.id);
    if (this.requests.first) this.pollWithin(POLL_INTERVAL);
    else this.services.timers.clear(this);
  }

  private storeAnswered(): void {
    if (!this.failing) return;
    this.failing = undefined;
    for (const request of this.requests.toArray()) if (request.state === 'failed') request.ask();
  }

  private dismissOverdue(queue: CallQueue): void {
    // Last first, so that the queue does not ask the store on behalf of each new first call.
    for (const call of queue.overdue?.splice(0).reverse() ?? []) if (call.queue === queue) call.turnAway();
  }

  private pollWithin(delay: number): void {
    const { timers } = this.services;
    timers.bringForward(this, timers.now() + delay);
  }
}
