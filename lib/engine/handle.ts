import type { AsyncLocalStorage } from 'node:async_hooks';
import { LockLostError, type LossReason } from '../errors.js';
import type { Lock } from '../lock.js';
import type { Call } from './call.js';
import { Frame, liveFrame } from './frame.js';
import type { Hold, Verdict } from './hold.js';
import type { Runtime } from './runtime.js';
import { type Alarm, now } from './schedule.js';
import type { Counter } from '../support/counter.js';

/** What a handle needs of its engine. */
export interface HandleHost {
  readonly runtime: Runtime;
  readonly context: AsyncLocalStorage<Frame | undefined>;
  readonly activeCalls: Counter;
  readonly longHold: number;
}

/** Jest 29's sandbox lacks the well-known symbol. Node 20 defines it as this one. */
const asyncDispose: typeof Symbol.asyncDispose = Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose');

/** The `Lock` that a caller gets: its holds, one for each key, as one. */
export class Handle implements Lock, Alarm {
  dueAt = 0;
  slot = -1;
  released = false;
  loss: LossReason | undefined = undefined;
  token = 0;
  readonly keys: readonly string[];
  private controller: AbortController | undefined = undefined;
  /** Those who wait for the verdict, from the end of the holds until it is in. */
  private verdicts: Verdict[] | undefined = undefined;

  constructor(
    private readonly host: HandleHost,
    private readonly call: Call,
    readonly holds: readonly Hold[],
    private readonly since: number,
  ) {
    const { minHold, maxHold, lasting } = call.terms;
    let nested = true;
    this.keys = call.keys;
    for (const hold of holds) {
      hold.handle = this;
      if (hold.token > this.token) this.token = hold.token;
      if (minHold > 0) hold.grant.keepUntil = Math.max(hold.grant.keepUntil, since + minHold);
      if (hold.parent) continue;
      nested = false;
      if (maxHold < Infinity) hold.grant.watchdog.cap = since + maxHold;
    }
    const dueAt = since + Math.min(maxHold, nested || lasting ? Infinity : host.longHold);
    if (dueAt < Infinity) host.runtime.schedule.set(this, dueAt);
  }

  get held(): boolean {
    return !this.released && !this.lossAt(now());
  }

  get signal(): AbortSignal {
    if (!this.released) this.lossAt(now());
    if (!this.controller) {
      this.controller = new AbortController();
      if (this.loss) this.controller.abort(new LockLostError(this.keys, this.loss));
    }
    return this.controller.signal;
  }

  run<T>(fn: () => T): T {
    const { context } = this.host;
    return context.run(new Frame(this, liveFrame(context.getStore())), fn);
  }

  release(): Promise<void> {
    if (this.released) return Promise.resolve();
    const outcome = new Promise<void>((resolve, reject) => {
      this.end((loss) => {
        if (!loss) return resolve();
        reject(new LockLostError(this.keys, loss));
        // A release that nobody awaits must not bring the process down.
        queueMicrotask(() => void outcome.catch(() => undefined));
      });
    });
    return outcome;
  }

  [asyncDispose](): Promise<void> {
    return this.release();
  }

  /** Ends every hold, unless the body has already released them, and gives the verdict on them all. */
  end(verdict: Verdict): void {
    const time = now();
    // First, since those who hear of a loss may release the lock themselves.
    if (!this.released) this.lossAt(time);
    if (this.released) return this.afterEnd(verdict);
    const { holds, host } = this;
    this.released = true;
    this.verdicts = [verdict];
    host.runtime.schedule.clear(this);

    let open = holds.length + 1;
    const ended: Verdict = (loss) => {
      if (loss) this.lose(loss);
      if (--open === 0) this.conclude(time);
    };
    for (const hold of holds) hold.end(ended, time);
    ended(undefined);
  }

  /** Asks the holder to stop, by its signal. The lock stays held. */
  interrupt(reason: unknown): void {
    (this.controller ??= new AbortController()).abort(reason);
  }

  lose(reason: LossReason): void {
    if (this.loss) return;
    this.loss = reason;
    const { events, scope } = this.host.runtime;
    for (const hold of this.holds) hold.refuseWaiters(reason);
    // Listeners must not run inside the holds of whoever happened to notice.
    scope.runInAsyncScope(() => {
      this.controller?.abort(new LockLostError(this.keys, reason));
      events.emit({ type: 'lost', token: this.token, reason, ...this.call.facts() });
    });
  }

  ring(time: number): void {
    const { runtime } = this.host;
    const cap = this.since + this.call.terms.maxHold;
    if (time >= cap) return this.lose('max-hold');
    if (cap < Infinity) runtime.schedule.set(this, cap);
    const heldFor = time - this.since;
    if (!this.loss)
      runtime.events.emit({ type: 'held-too-long', token: this.token, heldFor, ...this.call.facts() });
  }

  private afterEnd(verdict: Verdict): void {
    if (this.verdicts) this.verdicts.push(verdict);
    else verdict(this.loss);
  }

  private conclude(endedAt: number): void {
    const { runtime, activeCalls } = this.host;
    const verdicts = this.verdicts as Verdict[];
    this.verdicts = undefined;
    if (runtime.events.observed) runtime.events.emit(this.call.released(this.token, endedAt - this.since));
    activeCalls.done();
    for (const verdict of verdicts) verdict(this.loss);
  }

  private lossAt(time: number): LossReason | undefined {
    for (const { grant } of this.holds) {
      const loss = grant.lossAt(time);
      if (loss) this.lose(loss);
    }
    if (time >= this.since + this.call.terms.maxHold) this.lose('max-hold');
    return this.loss;
  }
}
