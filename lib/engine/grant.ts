import type { LossReason } from '../errors.js';
import { EXCLUSIVE, READ, STORE_TIMEOUT, TOKEN_RANGE } from '../stores/protocol.js';
import type { StoreFailure } from '../stores/store.js';
import type { Terms } from '../terms.js';
import { Confirmations } from './confirmations.js';
import { handBack } from './hand-back.js';
import { Hold, type Verdict } from './hold.js';
import type { Line } from './line.js';
import { type Linked, List } from '../support/list.js';
import { isCrowded, mayLull } from './lull.js';
import type { Request } from './request.js';
import type { Runtime } from './runtime.js';
import type { Alarm } from './schedule.js';
import type { Waiter } from './waiter.js';
import { Watchdog } from './watchdog.js';

/** How long a process may pass a grant among its own callers before it asks the store again. */
const TURN = 10;

/** What the store gave this process for one key. It lasts while calls are in it, and is then given back. */
export class Grant implements Linked<Grant>, Alarm {
  previous: Grant | undefined = undefined;
  next: Grant | undefined = undefined;
  dueAt = 0;
  slot = -1;
  readonly runtime: Runtime;
  readonly line: Line;
  readonly key: string;
  readonly watchdog: Watchdog;
  readonly confirmations = new Confirmations(this);
  readonly turnEnd: number;
  /** Those of the hold that entered last. */
  terms: Terms;
  /** Others stay out until then, even if every hold ends sooner. */
  keepUntil = 0;
  /** How many calls it has let in, not counting nested ones. */
  entries = 0;
  released = false;
  loss: LossReason | undefined = undefined;

  private readonly id: string;
  /** The store gives the next holder a larger token than this. */
  private lastReservedToken: number;
  private readonly holds = new List<Hold>();
  private permits: number;
  /** An operation that can create the grant went unanswered, and may still reach the store. */
  private inDoubt: boolean;
  /** Holds that are not reads. */
  private writers = 0;

  constructor(
    request: Request,
    /** The last token given to a hold. */
    private token: number,
    time: number,
  ) {
    ({
      line: this.line,
      id: this.id,
      permits: this.permits,
      terms: this.terms,
      inDoubt: this.inDoubt,
    } = request);
    const { lane, lease } = this.line;
    this.runtime = lane.runtime;
    this.key = lane.key;
    this.turnEnd = time + TURN;
    this.lastReservedToken = token + TOKEN_RANGE;
    this.watchdog = new Watchdog(this, lease, request.sentAt);
    lane.grants.push(this);
    if (token > this.runtime.highestToken) this.runtime.highestToken = token;
  }

  /** No hold is in it. */
  get empty(): boolean {
    return this.holds.size === 0;
  }

  /** Why the grant is lost, if it is. Takes the time, since timers are late after a pause. */
  lossAt(time: number): LossReason | undefined {
    if (time >= this.watchdog.deadline) this.lose(this.watchdog.endReason);
    return this.loss;
  }

  /** Whether `waiter` could have this grant once those inside have left. */
  mayPassTo({ call }: Waiter, time: number): boolean {
    if (this.released || this.loss || (this.permits === READ && call.terms.permits !== READ)) return false;
    return (
      this.entries === 0 ||
      (time < this.turnEnd && time < this.watchdog.deadline && this.token < this.lastReservedToken)
    );
  }

  hasRoomFor(waiter: Waiter, time: number): boolean {
    if (!this.mayPassTo(waiter, time)) return false;
    if (this.permits === READ) return true;
    return (
      time >= this.keepUntil && (waiter.call.terms.permits === READ ? this.writers : this.holds.size) === 0
    );
  }

  enter(terms: Terms): Hold {
    if (this.entries++ > 0 && terms.permits === EXCLUSIVE) this.token++;
    this.terms = terms;
    return new Hold(this, undefined, terms.permits, this.token);
  }

  add(hold: Hold): void {
    this.holds.push(hold);
    if (hold.permits !== READ) this.writers++;
  }

  /** `verdict`, if given, hears whether the store still had the grant after the hold ended. */
  remove(hold: Hold, time: number, verdict: Verdict | undefined): void {
    this.holds.remove(hold);
    if (hold.permits !== READ) this.writers--;
    if (verdict) this.confirmations.add(verdict);
    const { entries, line } = this;
    line.serve(this);
    if (verdict && !this.released) this.confirmations.plan(time, line.spareWaiters, this.entries - entries);
  }

  /** Gives back what its holds no longer need: all of it, or the right to write. */
  settle(time: number, othersWait: boolean): void {
    if (this.released) return;
    const { schedule } = this.runtime;
    if (this.empty) {
      if (othersWait || !mayLull(this, time)) return this.release(time);
      return schedule.bringForward(this, this.turnEnd);
    }
    if (this.permits !== EXCLUSIVE || this.writers > 0 || this.loss) return;
    const downgradeAt = Math.max(this.keepUntil, othersWait || isCrowded(this) ? this.turnEnd : 0);
    if (time < downgradeAt) return schedule.bringForward(this, downgradeAt);
    this.permits = READ;
    this.check(0, false);
  }

  /** A downgrade may be due, or the end of a lull. */
  ring(): void {
    this.line.serve(this);
  }

  /** Makes `token` valid for this key. Gives a promise only if the store has to hear of it first. */
  adopt(token: number): Promise<StoreFailure | undefined> | undefined {
    this.token = Math.max(this.token, token);
    if (token <= this.lastReservedToken) return undefined;
    return new Promise((resolve) => {
      this.watchdog.renew((failure) => {
        if (!failure) this.lastReservedToken = Math.max(this.lastReservedToken, token);
        resolve(failure);
      });
    });
  }

  /** Somebody may have taken the grant away. */
  recheck(): void {
    this.watchdog.standDown();
    if (!this.loss) this.check(0, false);
  }

  lose(reason: LossReason): void {
    if (this.loss || this.released) return;
    this.loss = reason;
    if (reason === 'expired' || reason === 'removed') this.watchdog.setAlarm();
    else this.watchdog.standDown();
    // Asking again could only fail, which would let the ended calls stand.
    if (reason === 'removed') this.confirmations.settle(reason);
    else this.confirmations.ring();
    this.line.serve(this);
    for (const hold of this.holds.toArray()) hold.handle?.lose(reason);
  }

  /** Tells the store where the grant stands, learns whether it still has it, and extends it by `lease`. */
  check(
    lease: number,
    restore: boolean,
    done?: (failure: StoreFailure | undefined, gone: boolean) => void,
    weight?: number,
  ): void {
    const { key, id, permits, token } = this;
    this.runtime.dispatcher.send(
      { type: 'renew', key, id, permits, lease, token, restore, label: this.terms.label },
      (storedToken, failure) => {
        const gone = this.isGone(storedToken);
        if (gone) this.lose('removed');
        if (failure) this.watchdog.retrySoon();
        if (failure && restore && !failure.untouched) this.inDoubt = true;
        done?.(failure, gone);
      },
      weight,
    );
  }

  /** A larger token than ours means that the grant was removed, and that a stray acquire has made another. */
  private isGone(storedToken: number | undefined): boolean {
    return storedToken !== undefined && (storedToken === 0 || storedToken > this.token);
  }

  private release(time: number): void {
    const { runtime, line, key, id, token, watchdog, confirmations } = this;
    const { schedule } = runtime;
    this.released = true;
    schedule.clear(this);
    schedule.clear(watchdog);
    schedule.clear(confirmations);
    line.lane.grants.remove(this);
    // A line that only ran out of time stays until its callers are back, so that its next grant expects them too.
    const lineStays = isCrowded(this) && time >= this.turnEnd;
    if (!lineStays) line.grantEnded(this);
    const keep = this.keepUntil > time ? Math.ceil(this.keepUntil - time) : 0;
    const bar = this.inDoubt || watchdog.restoring ? watchdog.lease + STORE_TIMEOUT : 0;
    handBack(
      runtime,
      { type: 'release', key, id, token, keep, bar },
      time + watchdog.lease,
      (storedToken) => {
        confirmations.settle(this.isGone(storedToken) ? 'removed' : undefined);
        if (!lineStays) return;
        runtime.dispatcher.atEndOfTurn(() => {
          line.grantEnded(this);
          line.ring();
        });
      },
    );
    // In the same batch, which saves the hint's trip when the next waiter is one of ours.
    line.lane.nudge();
  }
}
