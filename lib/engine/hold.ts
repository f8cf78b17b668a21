import { LockDeadlockError, LockLostError, type LossReason } from '../errors.js';
import { READ } from '../stores/protocol.js';
import { modeOf } from '../terms.js';
import type { Grant } from './grant.js';
import type { Handle } from './handle.js';
import { type Linked, List } from '../support/list.js';
import { now } from './schedule.js';
import type { Queue, Waiter } from './waiter.js';

/** Hears how a hold ended: with nothing if it was held throughout, else with why not. */
export type Verdict = (loss: LossReason | undefined) => void;

/**
 * One caller's possession of one key. To the calls nested in it, it is a small lock of its own: they enter
 * with no trip to the store, but only readers enter together.
 */
export class Hold implements Linked<Hold>, Queue {
  previous: Hold | undefined = undefined;
  next: Hold | undefined = undefined;
  /** Set once the call has all of its keys. */
  handle: Handle | undefined = undefined;
  readonly failure = undefined;
  readonly blocked = true;
  private ended = false;
  /** Nested holds, counting those that have ended while holds nested in them go on. */
  private inside = 0;
  private readersInside = false;
  private waiters: List<Waiter> | undefined = undefined;

  constructor(
    readonly grant: Grant,
    readonly parent: Hold | undefined,
    readonly permits: number,
    public token: number,
  ) {
    grant.add(this);
  }

  /** Takes in a nested call, now or when its siblings have left. */
  join(waiter: Waiter): void {
    const error = this.objectionTo(waiter);
    if (error) return waiter.refuse(error);
    const loss = this.handle?.loss ?? this.grant.loss;
    if (loss) return waiter.refuse(new LockLostError(waiter.call.keys, loss));
    if (!this.waiters?.size && this.hasRoomFor(waiter)) return this.admit(waiter);
    if (waiter.once) return waiter.refuse(waiter.busy());
    (this.waiters ??= new List()).push(waiter);
    waiter.standIn(this);
  }

  leave(waiter: Waiter): void {
    this.waiters?.remove(waiter);
    this.serve();
  }

  /** No nested call can enter a lost hold, so none need wait for its turn. */
  refuseWaiters(loss: LossReason): void {
    for (const waiter of this.waiters?.toArray() ?? []) {
      this.waiters?.remove(waiter);
      waiter.refuse(new LockLostError(waiter.call.keys, loss));
    }
  }

  awaitVerdict(): void {
    // Never called: who is inside is always known.
  }

  end(verdict: Verdict, time = now()): void {
    const { grant } = this;
    const loss = grant.lossAt(time);
    const enclosing = this.liveAncestor();
    this.ended = true;
    // Nested calls that have not entered yet are strangers to this hold from now on.
    const strangers = this.waiters?.toArray();
    if (strangers) for (const waiter of strangers) this.waiters?.remove(waiter);
    if (this.inside === 0) this.vacate();

    // Inside a hold that goes on, that hold's confirmation will cover this one.
    const decided = loss !== undefined || enclosing !== undefined;
    grant.remove(this, time, decided ? undefined : verdict);
    if (strangers) for (const waiter of strangers) (enclosing ?? grant.runtime.lane(waiter.key)).join(waiter);
    if (decided) verdict(loss);
  }

  /** The nearest hold around this one that has not ended. */
  liveAncestor(): Hold | undefined {
    let hold = this.parent;
    while (hold?.ended) hold = hold.parent;
    return hold;
  }

  private objectionTo({ call: { terms, keys } }: Waiter): Error | undefined {
    if (!terms.reentrant) {
      return new LockDeadlockError(
        'This call chain already holds the lock, and the nested call has reentrant: false. ' +
          'Allow re-entry, or make the call after the hold has ended.',
        keys,
      );
    }
    if (terms.permits < this.permits) {
      return new LockDeadlockError(
        `This call chain holds the lock in ${modeOf(this.permits)} mode, so it cannot take it in the stricter ` +
          `${modeOf(terms.permits)} mode: two callers that did would wait for each other. Take the stricter lock first.`,
        keys,
      );
    }
    return undefined;
  }

  private hasRoomFor({ call }: Waiter): boolean {
    return this.inside === 0 || (this.readersInside && call.terms.permits === READ);
  }

  private admit(waiter: Waiter): void {
    const { terms, keys } = waiter.call;
    const loss = this.grant.lossAt(now()) ?? this.handle?.loss;
    if (loss) return waiter.refuse(new LockLostError(keys, loss));
    this.inside++;
    this.readersInside = terms.permits === READ;
    waiter.admit(new Hold(this.grant, this, terms.permits, this.token));
  }

  private serve(): void {
    const { waiters } = this;
    for (let head = waiters?.first; head && this.hasRoomFor(head); head = waiters?.first) {
      waiters?.remove(head);
      this.admit(head);
    }
  }

  /** Makes room in the holds around this one, as far out as they have nothing else left in them. */
  private vacate(): void {
    for (let hold = this.parent; hold && --hold.inside === 0; hold = hold.parent) {
      if (!hold.ended) return hold.serve();
    }
  }
}
