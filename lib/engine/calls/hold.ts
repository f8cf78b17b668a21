import { LockDeadlockError, LockLostError } from '../../errors.js';
import { READ } from '../../stores/protocol.js';
import { type Linked, List } from '../../support/list.js';
import { modeOf } from '../../terms.js';
import type { Loss, Verdict } from '../keys/confirmations.js';
import type { Grant, Occupant } from '../keys/grant.js';
import type { Call } from './call.js';

/** The handle that a hold belongs to. */
export interface HoldOwner {
  readonly holds: readonly Hold[];
  readonly loss: Loss | undefined;
  token: number;
  lose(loss: Loss): void;
}

/** A call that wants to enter a hold. */
export interface NestedCall extends Linked<NestedCall> {
  readonly call: Call;
  readonly asksOnce: boolean;
  admit(hold: Hold): void;
  refuse(error: unknown): void;
  turnAway(): void;
  /** The hold that it waited for has ended. It goes on to wait for `enclosing`, or else like a new call. */
  moveOn(enclosing: Hold | undefined): void;
}

/**
 * One caller's possession of one key. To the calls nested in it, it is a small lock of its own: they enter
 * with no trip to the store, but only readers enter together.
 */
export class Hold implements Occupant {
  previous: Occupant | undefined = undefined;
  next: Occupant | undefined = undefined;
  /** Set once the call has all of its keys. */
  owner: HoldOwner | undefined = undefined;
  /** The end of its `minHold`, or of that of a call nested in it. */
  keepUntil = 0;
  /** Set by a release scope that keeps a hold inside this one. */
  onEnd: (() => void) | undefined = undefined;
  /** How many holds are around it. */
  readonly depth: number;
  private ended = false;
  /** Nested holds, counting those that have ended while holds nested in them go on. */
  private inside = 0;
  private readersInside = false;
  private waiting: List<NestedCall> | undefined = undefined;

  constructor(
    readonly grant: Grant,
    readonly parent: Hold | undefined,
    readonly permits: number,
    public token: number,
  ) {
    this.depth = parent ? parent.depth + 1 : 0;
    grant.add(this);
  }

  /** Takes in a nested call, now or when its siblings have left. */
  join(nested: NestedCall): void {
    const { terms, keys } = nested.call;
    if (terms.permits < this.permits) {
      const message =
        `This call chain holds the lock in ${modeOf(this.permits)} mode, so it cannot take it in the stricter ` +
        `${modeOf(terms.permits)} mode: two callers that did would wait for each other. Take the stricter lock first.`;
      return nested.refuse(new LockDeadlockError(message, keys));
    }
    const loss = this.grant.loss ?? this.owner?.loss;
    if (loss) return nested.refuse(lostError(keys, loss));
    if (!this.waiting?.size && this.hasRoomFor(nested)) return nested.admit(this.nest(terms.permits));
    (this.waiting ??= new List()).push(nested);
    if (nested.asksOnce) nested.turnAway();
  }

  leave(nested: NestedCall): void {
    this.waiting?.remove(nested);
    this.serve();
  }

  /** Makes a hold inside this one. There must be room for it. */
  nest(permits: number): Hold {
    this.inside++;
    this.readersInside = permits === READ;
    return new Hold(this.grant, this, permits, this.token);
  }

  grantLost(loss: Loss): void {
    this.owner?.lose(loss);
  }

  /** No nested call can enter a lost hold, so none need wait for its turn. */
  refuseWaiting(loss: Loss): void {
    for (const nested of this.takeWaiting()) nested.refuse(lostError(nested.call.keys, loss));
  }

  end(verdict: Verdict, time: number): void {
    const { grant } = this;
    const loss = grant.enforceDeadline(time);
    const enclosing = this.liveAncestor();
    this.ended = true;
    const left = this.waiting && this.takeWaiting();
    if (this.inside === 0) this.vacate();

    // A nested write leaves its minHold to the hold around it, whose body may yet throw.
    const heir = this.permits === READ ? undefined : enclosing;
    if (heir) heir.keepUntil = Math.max(heir.keepUntil, this.keepUntil);
    // Inside a hold that goes on, that hold's confirmation will cover this one.
    const decided = loss !== undefined || enclosing !== undefined;
    grant.remove(this, heir ? 0 : this.keepUntil, decided ? undefined : verdict);
    if (left) for (const nested of left) nested.moveOn(enclosing);
    this.onEnd?.();
    if (decided) verdict(loss);
  }

  /** The nearest hold around this one that has not ended. */
  liveAncestor(): Hold | undefined {
    let hold = this.parent;
    while (hold?.ended) hold = hold.parent;
    return hold;
  }

  private takeWaiting(): NestedCall[] {
    const calls = this.waiting?.toArray() ?? [];
    for (const nested of calls) this.waiting?.remove(nested);
    return calls;
  }

  private hasRoomFor({ call }: NestedCall): boolean {
    return this.inside === 0 || (this.readersInside && call.terms.permits === READ);
  }

  private serve(): void {
    const { waiting } = this;
    for (let next = waiting?.first; next && this.hasRoomFor(next); next = waiting?.first) {
      waiting?.remove(next);
      next.admit(this.nest(next.call.terms.permits));
    }
  }

  /** Makes room in the holds around this one, as far out as they have nothing else left in them. */
  private vacate(): void {
    for (let hold = this.parent; hold && --hold.inside === 0; hold = hold.parent) {
      if (!hold.ended) return hold.serve();
    }
  }
}

export function lostError(
  keys: readonly string[],
  { reason, forcedBy }: Loss,
  result?: unknown,
): LockLostError {
  return new LockLostError(keys, reason, result, forcedBy);
}
