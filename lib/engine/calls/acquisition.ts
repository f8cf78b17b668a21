import { LockBusyError, LockDeadlockError, LockUnavailableError } from '../../errors.js';
import { EXCLUSIVE } from '../../stores/protocol.js';
import { Continuation } from '../../support/continuation.js';
import { within } from '../../support/countdown.js';
import type { Timers } from '../../support/timers.js';
import type { Grant } from '../keys/grant.js';
import type { KeyState } from '../keys/key-state.js';
import type { Call } from './call.js';
import { type Frame, holdInChain, liveFrame, pruneChain } from './frame.js';
import { Handle } from './handle.js';
import { type Hold, lostError } from './hold.js';
import { giveBack, type KeyTaker, takeAll } from './multi-key.js';
import type { Scope, ScopedCall } from './release-scope.js';
import type { CallServices } from './services.js';
import { Waiter, type WaiterOwner } from './waiter.js';

const MAX_WAITING_CALLS = 100_000;

/** Takes one call from its start to its handle, or to its error. */
export class Acquisition implements KeyTaker, WaiterOwner, ScopedCall {
  readonly timers: Timers;
  /** The holds around the caller. */
  private readonly frame: Frame | undefined;
  /** Set only inside a scope, where a waiter may have to move. */
  private scoped: { waiters: Map<string, Waiter>; untrack: () => void } | undefined = undefined;

  /** Both callbacks run in the caller's async context, whoever passed the lock on. */
  constructor(
    private readonly services: CallServices,
    readonly call: Call,
    private readonly scope: Scope | undefined,
    private readonly entered: (handle: Handle) => void,
    private readonly failed: (error: unknown) => void,
  ) {
    this.timers = services.timers;
    this.frame = pruneChain(services.frames.getStore());
  }

  start(): void {
    const { services, call } = this;
    services.activeCalls.add();
    if (this.scope) this.scoped = { waiters: new Map(), untrack: this.scope.track(this, call.keys) };
    if (services.events.observed) services.events.emit(call.waiting());
    if (++services.waitingCalls <= MAX_WAITING_CALLS) return this.attempt();
    const message = `No lock can be taken, because ${MAX_WAITING_CALLS} calls are already waiting in this process.`;
    this.fail(new LockUnavailableError(message, call.keys, 'overload'));
  }

  take(
    key: string,
    asksOnce: boolean,
    admitted: (hold: Hold) => void,
    refused: (error: unknown) => void,
  ): void {
    const { signal } = this.call;
    if (signal?.aborted) return refused(signal.reason);
    const enclosing = this.enclosingHold(key);
    const objection = enclosing ? this.objectionToReentry(key) : this.objection();
    if (objection) return refused(objection);
    const waiter = new Waiter(this, key, asksOnce, admitted, refused);
    this.scoped?.waiters.set(key, waiter);
    waiter.start(enclosing ?? this.services.keys.open(key));
  }

  placeFor(key: string): Hold | KeyState {
    return this.enclosingHold(key) ?? this.services.keys.open(key);
  }

  findPlaceAgain(key: string): void {
    const hold = this.enclosingHold(key);
    if (hold) this.scoped?.waiters.get(key)?.moveInto(hold);
  }

  isBusyLocally(key: string): boolean {
    const { permits, wait } = this.call.terms;
    return permits === EXCLUSIVE && wait > 0 && this.services.keys.isGranted(key) && !this.enclosingHold(key);
  }

  /** The error for this call if the engine is closing and no longer serves it. */
  closedError(): Error | undefined {
    const { openTo } = this.services;
    if (openTo === 'all' || (openTo === 'holders' && (liveFrame(this.frame) || this.scope?.holdsLocks)))
      return;
    const message = 'No lock can be taken, because the app is shutting down.';
    return new LockUnavailableError(message, this.call.keys, 'closed');
  }

  private attempt(): void {
    const { keys, terms } = this.call;
    const enter = (holds: Hold[]): void => this.enter(holds);
    const fail = (error: unknown): void => this.fail(error);
    if (keys.length !== 1) return void takeAll(this).then(enter, fail);
    const caller = new Continuation();
    this.take(
      keys[0] as string,
      terms.wait === 0,
      // Not an array literal, for the reason given at `Frame`.
      (...holds) => caller.resume(enter, holds),
      (error) => caller.resume(fail, error),
    );
  }

  private enter(holds: Hold[]): void {
    const { services, call, timers } = this;
    const time = timers.now();
    if (call.signal?.aborted) {
      void giveBack(holds, timers);
      return this.fail(call.signal.reason);
    }
    // The bodies that came before may have blocked the event loop, and one key may expire in the wait for another.
    for (const { grant, parent } of holds) {
      if (grant.isUnprovenAt(time)) return void this.enterOnceProven(grant, holds);
      const loss = grant.enforceDeadline(time) ?? parent?.owner?.loss;
      if (!loss) continue;
      void giveBack(holds, timers);
      if (parent || call.resumes) return this.fail(lostError(call.keys, loss));
      return time < call.until ? this.attempt() : this.fail(new LockBusyError(call.keys, call.terms.wait));
    }
    const { events } = services;
    const handle = this.makeHandle(holds, time);
    this.finish();
    if (call.terms.minHold > 0) for (const hold of handle.holds) hold.keepUntil = time + call.terms.minHold;
    if (events.observed) events.emit(call.acquired(handle.token, time));
    if (events.aroundBody) events.aroundBody(call.id, () => this.entered(handle));
    else this.entered(handle);
  }

  private async enterOnceProven(grant: Grant, holds: Hold[]): Promise<void> {
    const { call, timers } = this;
    if ((await within(timers, call.patienceAt(timers.now()), grant.prove())) !== 'late')
      return this.enter(holds);
    void giveBack(holds, timers);
    this.fail(LockUnavailableError.causedBy(new Error('it did not answer in time'), call.keys));
  }

  /** In a release scope, the scope keeps the holds that are new to it, and the call runs nested in those. */
  private makeHandle(holds: Hold[], time: number): Handle {
    const { services, call } = this;
    const { permits, keepUntilCommit } = call.terms;
    const scope = permits === EXCLUSIVE && keepUntilCommit ? this.scope?.chain()[0] : undefined;
    const kept = scope && new Set(holds.filter(({ grant }) => !scope.keeps(grant.key)));
    if (!scope || !kept?.size) return new Handle(services, call, holds, time, true);

    const keeper = new Handle(services, call, [...kept], time, true);
    const nested = holds.map((hold) => (kept.has(hold) ? hold.nest(EXCLUSIVE) : hold));
    scope.keep(keeper);
    return new Handle(services, call, nested, time, false);
  }

  private fail(error: unknown): void {
    const { events, timers } = this.services;
    this.finish();
    // A wait that ran out is trouble, which is reported to every listener.
    if (events.observed || (error instanceof LockBusyError && this.call.terms.wait > 0)) {
      events.emit(this.call.failed(error, timers.now()));
    }
    this.failed(error);
  }

  private finish(): void {
    this.services.waitingCalls--;
    this.services.activeCalls.done();
    this.scoped?.untrack();
  }

  /** The innermost hold that a call for `key` re-enters: one around the caller, or one that a scope keeps. */
  private enclosingHold(key: string): Hold | undefined {
    if (this.call.terms.reentrant === 'wait') return undefined;
    const own = holdInChain(this.frame, key);
    return this.scope ? this.scope.holdToEnter(key, own) : own;
  }

  private objectionToReentry(key: string): Error | undefined {
    if (this.call.terms.reentrant || !holdInChain(this.frame, key)) return undefined;
    return new LockDeadlockError(
      'This call chain already holds the lock, and the nested call has reentrant: false. ' +
        'Allow re-entry, or make the call after the hold has ended.',
      this.call.keys,
    );
  }

  private objection(): Error | undefined {
    const { outage } = this.services.keys.transport.breaker;
    const hopeless = outage && (this.call.terms.wait < Infinity || outage.permanent);
    return (
      this.closedError() ?? (hopeless ? LockUnavailableError.causedBy(outage, this.call.keys) : undefined)
    );
  }
}
