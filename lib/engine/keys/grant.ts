import type { LossReason } from '../../errors.js';
import type { Release } from '../../stores/operations.js';
import { EXCLUSIVE, READ, STORE_TIMEOUT, TOKEN_RANGE } from '../../stores/protocol.js';
import type { StoreFailure } from '../../stores/store.js';
import { type Linked, List } from '../../support/list.js';
import type { Alarm } from '../../support/timers.js';
import type { Terms } from '../../terms.js';
import { readForcedBy } from '../transport/forced-by.js';
import { Confirmations, type Loss, type Verdict } from './confirmations.js';
import { Lease, type LeaseHolder } from './lease.js';
import { type GrantView, TURN } from './policy.js';
import type { Award, Request } from './request.js';
import type { KeyServices } from './services.js';

/** One hold, as its grant sees it. */
export interface Occupant extends Linked<Occupant> {
  readonly permits: number;
  grantLost(loss: Loss): void;
}

export interface GrantOwner<Queue> {
  readonly key: string;
  readonly services: KeyServices;
  /** Something about the grant has changed, or the time that was set with `reviewAt` has come. */
  review(grant: Grant<Queue>): void;
}

/** What the store gave this process for one key. It renews itself, and its owner decides what else happens to it. */
export class Grant<Queue = unknown> implements GrantView, LeaseHolder, Linked<Grant<Queue>>, Alarm {
  previous: Grant<Queue> | undefined = undefined;
  next: Grant<Queue> | undefined = undefined;
  dueAt = 0;
  slot = -1;
  /** It only moves from left to right. `provisional`: it came in a hint, and its first renewal is on its way. */
  state: 'provisional' | 'held' | 'lost' | 'released';
  loss: Loss | undefined = undefined;
  readonly id: string;
  readonly queue: Queue;
  readonly lease: Lease;
  readonly turnEnd: number;
  readonly confirmations = new Confirmations();
  permits: number;
  /** The last token given to a hold. */
  token: number;
  entries = 0;
  writers = 0;
  writeKeptUntil = 0;
  readKeptUntil = 0;

  /** Those of the hold that entered last. */
  private terms: Terms;
  /** The store gives the next holder a larger token than this. */
  private lastReservedToken: number;
  private readonly occupants = new List<Occupant>();
  /** An acquire under its id went unanswered, and may still reach the store. */
  private readonly inDoubt: boolean;
  private reviewTime = Infinity;
  private confirmTime = Infinity;
  /** A holder listens to its signal. */
  private watched = false;

  constructor(
    private readonly owner: GrantOwner<Queue>,
    { id, queue, terms, trace }: Request<Queue>,
    { token, sentAt, length, provisional }: Award,
    time: number,
  ) {
    this.id = id;
    this.queue = queue;
    this.terms = terms;
    this.permits = terms.permits;
    this.token = token;
    this.lastReservedToken = token + TOKEN_RANGE;
    this.inDoubt = trace === 'in-doubt';
    this.turnEnd = time + TURN;
    this.state = provisional ? 'provisional' : 'held';
    this.lease = new Lease(this, owner.services.timers, terms, sentAt, length);
    if (!provisional) return;
    this.lease.renew();
    // Before the body starts, since that may block the event loop.
    owner.services.transport.flush();
  }

  get key(): string {
    return this.owner.key;
  }

  get holds(): number {
    return this.occupants.size;
  }

  isUsableAt(time: number): boolean {
    return !this.loss && time < this.lease.deadline && this.token < this.lastReservedToken;
  }

  /** Its short first deadline has passed, but the renewal that is on its way may have extended it in time. */
  isUnprovenAt(time: number): boolean {
    return this.state === 'provisional' && time >= this.lease.deadline;
  }

  /** Renews an unproven grant. Afterwards it is held or lost. */
  prove(): Promise<void> {
    return new Promise((resolve) => {
      this.lease.renew(() => {
        this.enforceDeadline(this.owner.services.timers.now());
        resolve();
      });
    });
  }

  watch(): void {
    this.watched = true;
    this.setAlarm();
  }

  /** Declares the grant lost if its deadline has passed, and gives the loss. Timers are late after a pause. */
  enforceDeadline(time: number): Loss | undefined {
    if (time >= this.lease.deadline) this.lose(this.lease.endReason);
    return this.loss;
  }

  /** Counts a call in, and gives its token. */
  issueToken(terms: Terms): number {
    if (this.entries++ > 0 && terms.permits === EXCLUSIVE) this.token++;
    this.terms = terms;
    return this.token;
  }

  /** Makes `token` valid for this key. Gives a promise only if the store has to hear of it first. */
  adoptToken(token: number): Promise<StoreFailure | undefined> | undefined {
    this.token = Math.max(this.token, token);
    if (token <= this.lastReservedToken) return undefined;
    return new Promise((resolve) => {
      this.lease.renew((failure) => {
        if (!failure) this.lastReservedToken = Math.max(this.lastReservedToken, token);
        resolve(failure);
      });
    });
  }

  add(hold: Occupant): void {
    this.occupants.push(hold);
    if (hold.permits !== READ) this.writers++;
  }

  /** Others stay out until `keepUntil`. `verdict`, if given, hears whether the store still had the grant. */
  remove(hold: Occupant, keepUntil: number, verdict: Verdict | undefined): void {
    this.occupants.remove(hold);
    if (hold.permits === READ) this.readKeptUntil = Math.max(this.readKeptUntil, keepUntil);
    else {
      this.writers--;
      this.writeKeptUntil = Math.max(this.writeKeptUntil, keepUntil);
    }
    if (verdict) this.confirmations.add(verdict);
    this.owner.review(this);
  }

  reviewAt(time: number): void {
    this.reviewTime = time;
    this.setAlarm();
  }

  /**
   * Asks the store about the calls that have ended, after `delay`. If it cannot be reached they count as held,
   * because the deadline had not passed when they ended.
   */
  confirm(delay: number): void {
    if (delay === 0) return this.owner.services.transport.beforeFlush(() => this.askForConfirmation());
    this.confirmTime = Math.min(this.confirmTime, this.owner.services.timers.now() + delay);
    this.setAlarm();
  }

  downgrade(): void {
    this.permits = READ;
    this.askForConfirmation(true);
  }

  /** Somebody may have taken the grant away, in which case it must not be put back. */
  recheck(): void {
    this.lease.stopRestoring();
    if (!this.loss) this.askForConfirmation(true);
  }

  lose(reason: LossReason): void {
    if (this.state === 'lost' || this.state === 'released') return;
    this.state = 'lost';
    const loss = (this.loss = { reason });
    if (reason === 'max-hold' || reason === 'shutdown') this.lease.stopRestoring();
    const announce = (): void => this.occupants.toArray().forEach((hold) => hold.grantLost(loss));
    this.owner.review(this);
    if (reason === 'removed') return this.explainRemoval(announce);
    this.askForConfirmation();
    announce();
  }

  /** Gives the grant back. Its answer also confirms the calls that have ended. */
  release(time: number): void {
    const keep = Math.max(0, Math.ceil(Math.max(this.writeKeptUntil, this.readKeptUntil) - time));
    const { transport } = this.owner.services;
    transport.giveBack(this.finish(keep, false), time + this.lease.length, (stored) => this.conclude(stored));
  }

  /** Ends the grant, but has the store keep the key for `ttl`. Rejects if the store fails. */
  async handOff(ttl: number): Promise<void> {
    let storedToken: number | undefined;
    try {
      storedToken = await this.owner.services.transport.insist(this.finish(ttl, true));
    } finally {
      this.conclude(storedToken);
    }
  }

  ring(time: number): void {
    const { timers } = this.owner.services;
    if (time >= this.lossTime()) {
      // The answer to the first renewal may be waiting unread, so the event loop gets one more pass.
      if (this.state === 'provisional')
        return timers.clock.defer(() => void this.enforceDeadline(timers.now()));
      this.enforceDeadline(time);
    }
    if (time >= this.confirmTime) this.askForConfirmation();
    if (time >= this.reviewTime) this.owner.review(this);
    if (time >= this.lease.renewAt && this.state !== 'released') this.lease.renew();
    this.setAlarm();
  }

  setAlarm(): void {
    const { timers } = this.owner.services;
    if (this.state === 'released') return timers.clear(this);
    timers.set(this, Math.min(this.lossTime(), this.lease.renewAt, this.reviewTime, this.confirmTime));
  }

  /** A provisional grant takes a late answer too, since nobody has been told that its deadline has passed. */
  takesRenewal(): boolean {
    const { state } = this;
    return (
      state === 'provisional' || (state === 'held' && this.owner.services.timers.now() < this.lease.deadline)
    );
  }

  renewalEnded(failure: StoreFailure | undefined): void {
    const { timers, events } = this.owner.services;
    const { key, terms } = this;
    const routine = this.state === 'held';
    if (this.state === 'provisional' && !failure) this.state = 'held';
    this.setAlarm();
    if (this.state === 'held') this.enforceDeadline(timers.now());
    if (this.loss || this.state === 'released') return;
    if (failure) events.emit({ type: 'renewal-failed', error: failure, key, name: terms.name });
    else if (routine && events.observed) events.emit({ type: 'renewed', key, name: terms.name });
  }

  /** Tells the store where the grant stands, learns whether it still has it, and extends it by `lease`. */
  check(
    lease: number,
    restore: boolean,
    done: (failure: StoreFailure | undefined, gone: boolean) => void,
  ): void {
    const { key, id, permits, token } = this;
    this.owner.services.transport.send(
      { type: 'renew', key, id, permits, lease, token, restore, label: this.terms.label },
      (storedToken, failure) => {
        const gone = this.isGone(storedToken);
        if (gone && this.state === 'lost') this.explainRemoval();
        else if (gone) this.lose('removed');
        if (failure) this.lease.retrySoon();
        done(failure, gone);
      },
    );
  }

  /** Settles every ended call with the store's answer to the release. */
  private conclude(storedToken: number | undefined): void {
    if (this.isGone(storedToken) || this.loss?.reason === 'removed') this.explainRemoval();
    else this.confirmations.settle(undefined);
  }

  private finish(keep: number, handOff: boolean): Release {
    const { key, id, token } = this;
    this.state = 'released';
    this.reviewTime = Infinity;
    this.setAlarm();
    const bar = this.inDoubt || this.lease.restoresInDoubt > 0 ? this.lease.length + STORE_TIMEOUT : 0;
    return { type: 'release', key, id, token, keep, bar, handOff };
  }

  /** When its alarm declares it lost. While no holder is looking, a provisional grant gets a lease to prove itself. */
  private lossTime(): number {
    if (this.loss) return Infinity;
    return this.state === 'provisional' && !this.watched
      ? this.turnEnd + this.lease.length
      : this.lease.deadline;
  }

  private askForConfirmation(evenIfNoneEnded = false): void {
    const { confirmations } = this;
    this.confirmTime = Infinity;
    if (this.state === 'released' || (confirmations.unasked === 0 && !evenIfNoneEnded)) return;
    const upTo = confirmations.markAsked();
    this.check(0, false, (failure, gone) => {
      // A release settles every call. It may have overtaken this check, or may get through where this did not.
      if (gone || (failure && (this.state === 'released' || this.loss?.reason === 'removed'))) return;
      confirmations.settle(undefined, upTo);
    });
  }

  /** A larger token than ours means that the grant was removed, and that a stray acquire has made another. */
  private isGone(storedToken: number | undefined): boolean {
    return storedToken !== undefined && (storedToken === 0 || storedToken > this.token);
  }

  /** The store no longer has the grant. Finds out whether that was by force, and rejects the calls that have ended. */
  private explainRemoval(then?: () => void): void {
    if (!then && !this.confirmations.waiting) return;
    const loss: Loss = this.loss?.reason === 'removed' ? this.loss : { reason: 'removed' };
    void readForcedBy(this.owner.services.transport, this.id).then((host) => {
      loss.forcedBy ??= host;
      this.confirmations.settle(loss);
      then?.();
    });
  }
}
