import { LockUsageError } from '../../errors.js';
import type { HandOffOptions, InterruptibleLock } from '../../lock.js';
import type { Alarm } from '../../support/timers.js';
import type { Loss, Verdict } from '../keys/confirmations.js';
import type { Call } from './call.js';
import { type EnteredLock, Frame, liveFrame } from './frame.js';
import { handOff } from './hand-off.js';
import { type Hold, type HoldOwner, lostError } from './hold.js';
import type { CallServices } from './services.js';

/** Jest 29's sandbox lacks the well-known symbol. Node 20 defines it as this one. */
const asyncDispose: typeof Symbol.asyncDispose = Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose');

/** The `Lock` that a caller gets: its holds, one for each key, as one. */
export class Handle implements InterruptibleLock, EnteredLock, HoldOwner, Alarm {
  dueAt = 0;
  slot = -1;
  released = false;
  loss: Loss | undefined = undefined;
  token = 0;
  readonly keys: readonly string[];
  private controller: AbortController | undefined = undefined;
  /** Those who wait for the verdict, from the end of the holds until it is in. */
  private verdicts: Verdict[] | undefined = undefined;

  constructor(
    private readonly services: CallServices,
    readonly call: Call,
    readonly holds: readonly Hold[],
    private readonly since: number,
    /** Whether it emits the call's events. Where a release scope keeps the lock, that scope's handle does. */
    private readonly reports: boolean,
  ) {
    const { maxHold, lasting } = call.terms;
    let nested = true;
    this.keys = call.keys;
    for (const hold of holds) {
      hold.owner = this;
      if (hold.token > this.token) this.token = hold.token;
      if (hold.parent) continue;
      nested = false;
      if (maxHold < Infinity) hold.grant.lease.cap = since + maxHold;
    }
    services.activeCalls.add();
    services.timers.set(this, since + Math.min(maxHold, nested || lasting ? Infinity : services.longHold));
  }

  // Whoever looks at `held` or `signal` after a pause must see the two agree, so looking also enforces the deadlines.

  get held(): boolean {
    return !this.released && !this.enforceDeadlines(this.services.timers.now());
  }

  get signal(): AbortSignal {
    if (!this.released) this.enforceDeadlines(this.services.timers.now());
    if (!this.controller) {
      this.controller = new AbortController();
      for (const { grant } of this.holds) grant.watch();
      if (this.loss) this.controller.abort(lostError(this.keys, this.loss));
    }
    return this.controller.signal;
  }

  run<T>(fn: () => T): T {
    const { frames } = this.services;
    return frames.run(new Frame(this, liveFrame(frames.getStore())), fn);
  }

  release(): Promise<void> {
    if (this.released) return Promise.resolve();
    const outcome = new Promise<void>((resolve, reject) => {
      this.end((loss) => {
        if (!loss) return resolve();
        reject(lostError(this.keys, loss));
        // A release that nobody awaits must not bring the process down.
        queueMicrotask(() => void outcome.catch(() => undefined));
      });
    });
    return outcome;
  }

  [asyncDispose](): Promise<void> {
    return this.release();
  }

  async handOff(options: HandOffOptions): Promise<string> {
    await this.proven();
    if (this.released) throw new LockUsageError('This lock has already been released or handed off.');
    return handOff(this.services, this.call, this, options);
  }

  /** Asks the store whether the lock is still held, and rejects with `LockLostError` if it is not. */
  async confirm(): Promise<void> {
    await this.proven();
    if (this.held) {
      const ask = ({ grant }: Hold): Promise<Loss | undefined> =>
        new Promise((verdict) => {
          grant.confirmations.add(verdict);
          grant.confirm(0);
        });
      const losses = await Promise.all(this.holds.map(ask));
      if (!this.released) for (const loss of losses) if (loss) this.lose(loss);
    }
    if (this.loss) throw lostError(this.keys, this.loss);
  }

  /** Lets the next caller in at once when the lock ends, whatever `minHold` says. */
  dropMinHold(): void {
    for (const hold of this.holds) hold.keepUntil = 0;
  }

  /** Ends every hold, unless the body has already released them, and gives the verdict on them all. */
  end(verdict: Verdict): void {
    const { holds, services } = this;
    const time = services.timers.now();
    if (!this.released) {
      for (const { grant } of holds)
        if (grant.isUnprovenAt(time)) return void grant.prove().then(() => this.end(verdict));
      // Before `released` is read again, since those who hear of a loss may release the lock themselves.
      this.enforceDeadlines(time);
    }
    if (this.released) return this.verdicts ? void this.verdicts.push(verdict) : verdict(this.loss);
    this.released = true;
    this.verdicts = [verdict];
    services.timers.clear(this);

    let open = holds.length + 1;
    const ended: Verdict = (loss) => {
      if (loss) this.lose(loss);
      if (--open === 0) this.conclude(time);
    };
    for (const hold of holds) hold.end(ended, time);
    ended(undefined);
  }

  interrupt(reason: unknown): void {
    (this.controller ??= new AbortController()).abort(reason);
  }

  lose(loss: Loss): void {
    if (this.loss) return;
    this.loss = loss;
    const { events, timers } = this.services;
    for (const hold of this.holds) hold.refuseWaiting(loss);
    // Listeners must not run inside the holds of whoever happened to notice.
    timers.context.runInAsyncScope(() => {
      this.controller?.abort(lostError(this.keys, loss));
      if (this.reports) events.emit({ type: 'lost', token: this.token, ...loss, ...this.call.facts() });
    });
  }

  /** The hold has lasted for `longHold` or `maxHold`. */
  ring(time: number): void {
    const { events, timers } = this.services;
    const cap = this.since + this.call.terms.maxHold;
    if (time >= cap) return this.lose({ reason: 'max-hold' });
    timers.set(this, cap);
    const heldFor = time - this.since;
    if (!this.loss) events.emit({ type: 'held-too-long', token: this.token, heldFor, ...this.call.facts() });
  }

  private async proven(): Promise<void> {
    for (const { grant } of this.holds)
      if (grant.isUnprovenAt(this.services.timers.now())) await grant.prove();
  }

  private conclude(endedAt: number): void {
    const { events, activeCalls } = this.services;
    const verdicts = this.verdicts as Verdict[];
    this.verdicts = undefined;
    if (events.observed && this.reports) events.emit(this.call.released(this.token, endedAt - this.since));
    activeCalls.done();
    for (const verdict of verdicts) verdict(this.loss);
  }

  private enforceDeadlines(time: number): Loss | undefined {
    for (const { grant } of this.holds) {
      const loss = grant.enforceDeadline(time);
      if (loss) this.lose(loss);
    }
    if (time >= this.since + this.call.terms.maxHold) this.lose({ reason: 'max-hold' });
    return this.loss;
  }
}
