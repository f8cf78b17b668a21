import { EXCLUSIVE, READ, WAITER_TTL } from '../stores/protocol.js';
import type { StoreFailure } from '../stores/store.js';
import type { Call } from './call.js';
import type { Grant } from './grant.js';
import { Line } from './line.js';
import { List } from '../support/list.js';
import type { Request } from './request.js';
import type { Runtime } from './runtime.js';
import { type Alarm, now } from './schedule.js';
import type { Waiter } from './waiter.js';

/** Asking again is the sign of life that keeps our places, and makes up for lost hints. */
const POLL_INTERVAL = Math.floor(WAITER_TTL / 4);
const FIRST_RETRY = 25;
/** How soon the store hears that the number of waiting calls has changed. */
const RECOUNT_DELAY = 50;
/** Lines are searched one by one. Calls on yet other terms get a line each. */
const MAX_SHARED_LINES = 8;

/** All that this process has going on one key: its lines, their requests to the store, and its grants. */
export class Lane implements Alarm {
  dueAt = 0;
  slot = -1;
  /** Oldest first. Only the oldest is polled, however many there are. */
  readonly requests = new List<Request>();
  readonly grants = new List<Grant>();
  /** Why the last request failed, until one succeeds. */
  failure: StoreFailure | undefined = undefined;
  /** Built at the first hint, since most lanes never get one. */
  private requestsById: Map<string, Request> | undefined = undefined;
  private sharedLines: Line[] = [];
  private lines = 0;
  private retryDelay = FIRST_RETRY;

  constructor(
    readonly runtime: Runtime,
    readonly key: string,
  ) {}

  /** Callers that could pass a grant among themselves share a line. Any other asks the store on its own. */
  join(waiter: Waiter): void {
    const { fair, maxHold, lease, permits } = waiter.call.terms;
    const shares = !waiter.once && !fair && maxHold === Infinity;
    const sharedPermits = permits === READ ? EXCLUSIVE : permits;
    let line = shares ? this.sharedLine(lease, sharedPermits) : undefined;
    if (!line) {
      line = new Line(this, lease, sharedPermits, waiter.once);
      this.lines++;
      for (const other of this.sharedLines) other.stopExpecting();
      if (shares && this.sharedLines.length < MAX_SHARED_LINES)
        this.sharedLines = [...this.sharedLines, line];
    }
    line.join(waiter);
  }

  /** Forgets a line that has no waiters and no grants, and the lane with its last line. */
  retire(line: Line): void {
    if (--this.lines === 0) {
      this.runtime.schedule.clear(this);
      this.runtime.drop(this);
    } else if (this.sharedLines.includes(line)) {
      this.sharedLines = this.sharedLines.filter((each) => each !== line);
    }
  }

  /** Whether it is pointless to try for the key, because callers of this process are in the way. */
  excludes({ terms }: Call): boolean {
    return terms.permits === EXCLUSIVE && terms.wait > 0 && this.grants.size > 0;
  }

  waiters(): Waiter[] {
    const lines = new Set([...this.sharedLines, ...this.requests.toArray().map(({ line }) => line)]);
    return [...lines].flatMap((line) => line.waiters.toArray());
  }

  /** The store has offered the lock to this request. */
  wake(id: string): void {
    this.requestsById ??= new Map(this.requests.toArray().map((request) => [request.id, request]));
    this.requestsById.get(id)?.askAfresh();
  }

  addRequest(request: Request): void {
    this.requests.push(request);
    this.requestsById?.set(request.id, request);
  }

  removeRequest(request: Request): void {
    this.requests.remove(request);
    this.requestsById?.delete(request.id);
  }

  /** The lock may have come free. */
  nudge(): void {
    this.requests.first?.askAfresh();
  }

  recount(): void {
    if (this.slot >= 0) this.pollWithin(RECOUNT_DELAY);
  }

  pollWithin(delay: number): void {
    this.runtime.schedule.bringForward(this, now() + Math.min(delay, POLL_INTERVAL));
  }

  requestAnswered(): void {
    if (!this.failure) return;
    this.failure = undefined;
    this.retryDelay = FIRST_RETRY;
    for (const request of this.requests.toArray()) if (request.failed) request.ask();
  }

  requestFailed(failure: StoreFailure): void {
    this.failure = failure;
    this.pollWithin(this.retryDelay);
  }

  ring(): void {
    if (!this.requests.first) return;
    if (this.failure) this.retryDelay = Math.min(this.retryDelay * 2, POLL_INTERVAL);
    this.requests.first.ask();
    this.pollWithin(POLL_INTERVAL);
  }

  private sharedLine(lease: number, permits: number): Line | undefined {
    for (const line of this.sharedLines) if (line.lease === lease && line.permits === permits) return line;
    return undefined;
  }
}
