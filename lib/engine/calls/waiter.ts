import { LockBusyError, LockLostError, LockUnavailableError } from '../../errors.js';
import { STORE_TIMEOUT } from '../../stores/protocol.js';
import type { StoreFailure } from '../../stores/store.js';
import { countDown } from '../../support/countdown.js';
import { onAbort } from '../../support/on-abort.js';
import type { Alarm, Timers } from '../../support/timers.js';
import type { Terms } from '../../terms.js';
import type { CallQueue, WaitingCall } from '../keys/call-queue.js';
import type { Grant } from '../keys/grant.js';
import { KeyState, type Standing } from '../keys/key-state.js';
import { type Call, PATIENCE } from './call.js';
import { Hold, type NestedCall } from './hold.js';

/** The call that a waiter works for. */
export interface WaiterOwner {
  readonly call: Call;
  readonly timers: Timers;
  /** Where a call for `key` belongs just now: in a hold that it re-enters, or in the key's queue. */
  placeFor(key: string): Hold | KeyState;
  closedError(): Error | undefined;
}

/** One call waiting for one key, until it enters, its time is up, or its signal aborts. */
export class Waiter implements WaitingCall, NestedCall, Alarm {
  dueAt = 0;
  slot = -1;
  previous: Waiter | undefined = undefined;
  next: Waiter | undefined = undefined;
  queue: CallQueue | undefined = undefined;
  /** Where it waits, or nothing once it has its answer. */
  place: Hold | KeyState | undefined = undefined;
  readonly call: Call;
  readonly terms: Terms;
  readonly resume: string | undefined;
  private stopListening: (() => void) | undefined = undefined;
  private stopCountdown: (() => void) | undefined = undefined;

  constructor(
    private readonly owner: WaiterOwner,
    readonly key: string,
    readonly asksOnce: boolean,
    private readonly resolve: (hold: Hold) => void,
    private readonly reject: (error: unknown) => void,
  ) {
    this.call = owner.call;
    this.terms = owner.call.terms;
    this.resume = owner.call.resumes?.get(key);
  }

  start(place: Hold | KeyState): void {
    this.waitIn(place);
    if (!this.place) return;
    const { timers } = this.owner;
    const { until, signal } = this.call;
    if (this.asksOnce) this.awaitStore(Math.min(PATIENCE, this.call.patienceAt(timers.now())));
    else timers.set(this, until);
    if (signal) this.stopListening = onAbort(signal, () => this.giveUp(signal.reason));
  }

  /** Moves it if its call has come to hold the key in the meantime. Its time runs on. */
  moveInto(hold: Hold): void {
    if (!this.place || this.place === hold) return;
    this.place.leave(this);
    this.waitIn(hold);
  }

  moveOn(enclosing: Hold | undefined): void {
    this.waitIn(enclosing ?? this.owner.placeFor(this.key));
  }

  enter(grant: Grant, token: number): void {
    this.admit(new Hold(grant, undefined, this.terms.permits, token));
  }

  /** Its place has already let it out. */
  admit(hold: Hold): void {
    this.stop();
    this.resolve(hold);
  }

  /** Its place has already let it out. */
  refuse(error: unknown): void {
    this.stop();
    this.reject(error);
  }

  giveUp(error: unknown): void {
    const { place } = this;
    if (!place) return;
    this.stop();
    place.leave(this);
    this.reject(error);
  }

  leaveIfClosed(): void {
    const error = this.owner.closedError();
    if (error) this.giveUp(error);
  }

  turnAway(failure?: StoreFailure): void {
    const { keys } = this.call;
    if (failure) this.giveUp(LockUnavailableError.causedBy(failure, keys, failure.keyOnly ? 'key' : 'store'));
    else
      this.giveUp(this.resume ? LockLostError.spentTicket(keys) : new LockBusyError(keys, this.terms.wait));
  }

  /** The wait is over. The call is only told that the key is busy if the store has said so. */
  ring(): void {
    const standing = this.standing();
    if (standing === 'blocked') return this.turnAway();
    // A store that fails gets as long to recover as a call that does not wait would give it.
    const patience = typeof standing === 'object' ? PATIENCE - this.terms.wait : PATIENCE;
    if (patience <= 0) return this.turnAway(standing as StoreFailure);
    (this.place as KeyState).awaitAnswer(this);
    this.awaitStore(patience);
  }

  private waitIn(place: Hold | KeyState): void {
    this.place = place;
    place.join(this);
  }

  private standing(): Standing {
    return this.place instanceof KeyState ? this.place.standingOf(this) : 'blocked';
  }

  private awaitStore(patience: number, extended = false): void {
    this.stopCountdown = countDown(this.owner.timers, patience, () => {
      const standing = this.standing();
      // A server that has only just started answers, but grants nothing for up to a store timeout.
      if (standing === 'undecided' && !extended) return this.awaitStore(STORE_TIMEOUT, true);
      if (typeof standing === 'object') return this.turnAway(standing);
      if (standing === 'blocked') return this.turnAway();
      this.turnAway(new Error('it did not answer in time'));
    });
  }

  private stop(): void {
    this.place = undefined;
    this.owner.timers.clear(this);
    this.stopListening?.();
    this.stopCountdown?.();
  }
}
