import { AsyncLocalStorage } from 'node:async_hooks';
import { LockBusyError, LockUnavailableError } from '../errors.js';
import type { Call } from './call.js';
import { Continuation } from './continuation.js';
import { enclosingHold, type Frame, liveFrame } from './frame.js';
import { Handle, type HandleHost } from './handle.js';
import type { Hold } from './hold.js';
import { giveBack, type KeyTaker, takeAll } from './multi-key.js';
import type { Runtime } from './runtime.js';
import { now } from './schedule.js';
import { Counter } from '../support/counter.js';
import { PATIENCE, Waiter } from './waiter.js';

const MAX_WAITING_CALLS = 100_000;

type Entered = (handle: Handle) => void;
type Failed = (error: unknown) => void;

/** Takes calls from their start to their handle, or turns them away. */
export class Gate implements HandleHost, KeyTaker {
  readonly context = new AsyncLocalStorage<Frame | undefined>();
  /** Calls that wait or hold. */
  readonly activeCalls = new Counter();
  private waitingCalls = 0;
  private openTo: 'all' | 'holders' | 'nobody' = 'all';

  constructor(
    readonly runtime: Runtime,
    readonly longHold: number,
  ) {}

  /** Takes the keys of `call`. Both callbacks run in the caller's async context, whoever passed the lock on. */
  begin(call: Call, entered: Entered, failed: Failed): void {
    const { events } = this.runtime;
    this.activeCalls.add();
    this.waitingCalls++;
    if (events.observed) events.emit(call.waiting());
    if (this.waitingCalls <= MAX_WAITING_CALLS) return this.attempt(call, entered, failed);
    const message = `No lock can be taken, because ${MAX_WAITING_CALLS} calls are already waiting in this process.`;
    this.fail(call, new LockUnavailableError(message, call.keys, 'overload'), failed);
  }

  /** Turns away new and waiting calls. Holders are let through a while, as they may need other locks to finish. */
  narrow(openTo: 'holders' | 'nobody'): void {
    this.openTo = openTo;
    for (const lane of [...this.runtime.lanes.values()]) {
      // Last first, so that the lines do not ask the store on behalf of each new head.
      for (const waiter of lane.waiters().reverse()) {
        if (this.isClosedTo(waiter.call)) waiter.giveUp(closedError(waiter.call));
      }
    }
  }

  take(call: Call, key: string, once: boolean, admitted: (hold: Hold) => void, refused: Failed): void {
    if (call.signal?.aborted) return refused(call.signal.reason);
    const enclosing = enclosingHold(call.frame, key);
    const objection = enclosing ? undefined : this.objectionTo(call);
    if (objection) return refused(objection);
    (enclosing ?? this.runtime.lane(key)).join(new Waiter(this.runtime, call, key, once, admitted, refused));
  }

  isBusyLocally(call: Call, key: string): boolean {
    return this.runtime.lanes.get(key)?.excludes(call) === true && !enclosingHold(call.frame, key);
  }

  inTime<T>(call: Call, work: Promise<T>): Promise<T | 'late'> {
    return this.runtime.schedule.race(work, call.until + PATIENCE);
  }

  private attempt(call: Call, entered: Entered, failed: Failed): void {
    const { keys, terms } = call;
    const enter = (holds: Hold[]): void => this.enter(call, holds, entered, failed);
    const fail = (error: unknown): void => this.fail(call, error, failed);
    if (keys.length !== 1) return void takeAll(call, this).then(enter, fail);
    const caller = new Continuation();
    this.take(
      call,
      keys[0] as string,
      terms.wait === 0,
      // Not an array literal, for the reason given at `Frame`.
      (...holds) => caller.resume(enter, holds),
      (error) => caller.resume(fail, error),
    );
  }

  private enter(call: Call, holds: Hold[], entered: Entered, failed: Failed): void {
    const time = now();
    // The bodies that came before may have blocked the event loop, and one key may expire in the wait for another.
    for (const { grant } of holds) {
      if (!grant.lossAt(time)) continue;
      void giveBack(holds);
      if (time < call.until) return this.attempt(call, entered, failed);
      return this.fail(call, new LockBusyError(call.keys, call.terms.wait), failed);
    }
    const { events } = this.runtime;
    const handle = new Handle(this, call, holds, time);
    this.waitingCalls--;
    call.frame = undefined;
    if (events.observed) events.emit(call.acquired(handle.token, time));
    if (events.aroundBody) events.aroundBody(call.id, () => entered(handle));
    else entered(handle);
  }

  private fail(call: Call, error: unknown, failed: Failed): void {
    const { events } = this.runtime;
    this.waitingCalls--;
    this.activeCalls.done();
    if (events.observed) events.emit(call.failed(error));
    failed(error);
  }

  private isClosedTo(call: Call): boolean {
    return this.openTo === 'holders' ? !liveFrame(call.frame) : this.openTo === 'nobody';
  }

  private objectionTo(call: Call): Error | undefined {
    const { outage } = this.runtime.health;
    if (this.isClosedTo(call)) return closedError(call);
    const hopeless = outage && (call.terms.wait < Infinity || outage.permanent);
    return hopeless ? LockUnavailableError.causedBy(outage, call.keys) : undefined;
  }
}

function closedError({ keys }: Call): LockUnavailableError {
  return new LockUnavailableError('No lock can be taken, because the app is shutting down.', keys, 'closed');
}
