import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { type EngineOptions, type EngineSettings, resolveEngineOptions } from '../engine-options.js';
import { LockBusyError, LockDuplicateError, LockUnavailableError, LockUsageError } from '../errors.js';
import { EventBus } from '../events.js';
import { type LockKey, normalizeKeys } from '../keys.js';
import type { Lock, LockedFunction } from '../lock.js';
import { checkOptionNames, parseChoice } from '../option-checks.js';
import { EXCLUSIVE, STORE_TIMEOUT } from '../stores/protocol.js';
import { type Clock, systemClock } from '../support/clock.js';
import { Counter } from '../support/counter.js';
import { Timers } from '../support/timers.js';
import {
  type LockOptions,
  modeOf,
  resolveTerms,
  type ResumeOptions,
  type RunOnceOptions,
  type Terms,
} from '../terms.js';
import { Acquisition } from './calls/acquisition.js';
import { Call } from './calls/call.js';
import { liveFrame } from './calls/frame.js';
import type { Handle } from './calls/handle.js';
import { type ReleaseScope, type ScopeOptions, Scopes } from './calls/release-scope.js';
import { runBody } from './calls/run-body.js';
import { parseRemember, runOnce } from './calls/run-once.js';
import type { CallServices } from './calls/services.js';
import { readTicket } from './calls/ticket.js';
import { KeyTable } from './keys/key-table.js';
import { Registry } from './registry.js';

/** The locks of one app, with no framework around them. */
export class LockEngine {
  /** What happens to this engine's locks. */
  readonly events = new EventBus();
  /** Looks into the store: locks of every process, and records. */
  readonly registry: Registry;
  /** @internal */
  readonly clock: Clock;

  private readonly settings: EngineSettings;
  private readonly services: CallServices;
  private readonly scopes: Scopes;
  /** What is left of `shutdownTimeout`. */
  private shutdownTimeLeft: number;
  private closing: Promise<void> | undefined;

  constructor(options: EngineOptions) {
    const { store, prefix, longHold, shutdownTimeout } = (this.settings = resolveEngineOptions(options));
    const { events } = this;
    this.clock = store.clock ?? systemClock;
    const timers = new Timers(this.clock, new AsyncResource('DistributedLock'));
    const keys = new KeyTable(store, prefix, timers, events);
    const frames: CallServices['frames'] = new AsyncLocalStorage();
    const activeCalls = new Counter();
    this.services = {
      timers,
      events,
      keys,
      store,
      frames,
      activeCalls,
      longHold,
      waitingCalls: 0,
      openTo: 'all',
    };
    this.scopes = new Scopes(frames);
    this.registry = new Registry(keys.transport);
    this.shutdownTimeLeft = shutdownTimeout;
  }

  /** Runs `body` under the lock, and gives what it returns. */
  withLock<T>(key: LockKey, body: LockedFunction<T>, options?: LockOptions): Promise<T> {
    return new Promise((resolve, reject) => {
      expectFunction(body, 'withLock takes the key, a function, then options.');
      const call = this.call(key, this.terms(options), options?.signal);
      this.start(call, (handle) => runBody(handle, body, resolve, reject), reject);
    });
  }

  /** @internal `withLock` with terms that were resolved once, for callers that repeat them. */
  withTerms<T>(key: LockKey, body: LockedFunction<T>, terms: Terms, signal?: AbortSignal): Promise<T> {
    return new Promise((resolve, reject) => {
      this.start(this.call(key, terms, signal), (handle) => runBody(handle, body, resolve, reject), reject);
    });
  }

  /** Gives a lock that the caller must release. */
  acquire(key: LockKey, options?: LockOptions): Promise<Lock> {
    return new Promise((resolve, reject) => {
      this.start(this.call(key, this.terms(options), options?.signal), resolve, reject);
    });
  }

  /** Like `acquire`, but gives `null` when the lock is busy, and by default does not wait. */
  async tryAcquire(key: LockKey, options?: LockOptions): Promise<Lock | null> {
    try {
      return await this.acquire(key, { ...options, wait: options?.wait ?? 0 });
    } catch (error) {
      if (error instanceof LockBusyError && error !== options?.signal?.reason) return null;
      throw error;
    }
  }

  /** Runs `body` under the lock, unless a call on this key has succeeded within `remember`. */
  runOnce<T>(key: string, body: LockedFunction<T>, options?: RunOnceOptions<'throw'>): Promise<T>;
  runOnce<T>(key: string, body: LockedFunction<T>, options: RunOnceOptions<'skip'>): Promise<T | undefined>;
  runOnce<T, D>(
    key: string,
    body: LockedFunction<T>,
    options: RunOnceOptions<() => D | PromiseLike<D>>,
  ): Promise<T | D>;
  async runOnce(key: string, body: LockedFunction<unknown>, options: RunOnceOptions = {}): Promise<unknown> {
    expectFunction(body, 'runOnce takes the key, a function, then options.');
    const { remember, onDuplicate = 'throw', ...lockOptions } = options;
    const action =
      typeof onDuplicate === 'function'
        ? onDuplicate
        : parseChoice('onDuplicate', onDuplicate, ['throw', 'skip']);
    const terms = this.terms(lockOptions);
    let started = false;
    const watched: typeof body = (lock) => ((started = true), body(lock));
    try {
      return await this.runOnceWithTerms(key, watched, terms, parseRemember(remember), options.signal);
    } catch (error) {
      if (started || action === 'throw' || !(error instanceof LockDuplicateError)) throw error;
      return action === 'skip' ? undefined : action();
    }
  }

  /** @internal `runOnce` with terms that were resolved once. A duplicate rejects with `LockDuplicateError`. */
  runOnceWithTerms<T>(
    key: LockKey,
    body: LockedFunction<T>,
    terms: Terms,
    remember: number,
    signal?: AbortSignal,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      if (terms.permits !== EXCLUSIVE || (Array.isArray(key) && key.length !== 1)) {
        throw new LockUsageError('A call that runs once takes one key, with no permits and no read mode.');
      }
      const scope = terms.keepUntilCommit ? this.scopes.current() : undefined;
      const run = (handle: Handle): void => resolve(runOnce(this.services, handle, scope, body, remember));
      this.start(this.call(key, terms, signal), run, reject);
    });
  }

  /** Takes over a lock that was handed off. Only one caller can. The caller must release it. */
  resume(ticket: string, options: ResumeOptions = {}): Promise<Lock> {
    return new Promise((resolve, reject) => {
      const { permits, grants } = readTicket(ticket);
      checkOptionNames('resume', options, [
        'lease',
        'maxHold',
        'minHold',
        'keepUntilCommit',
        'name',
        'signal',
      ]);
      const terms = this.terms({ ...options, permits, wait: 0, reentrant: 'wait' }, undefined, true);
      this.start(
        new Call([...grants.keys()], terms, options.signal, this.clock.now(), grants),
        resolve,
        reject,
      );
    });
  }

  /** Keeps the exclusive locks that `fn` takes until it has settled. Later calls in `fn` re-enter them. */
  async deferRelease<T>(fn: () => T | PromiseLike<T>): Promise<T> {
    expectFunction(fn, 'deferRelease takes a function.');
    return this.scopes.deferRelease(fn);
  }

  /** The innermost lock of this call chain. */
  current(): Lock | undefined {
    return liveFrame(this.services.frames.getStore())?.lock;
  }

  /** Runs `fn` outside the current locks and transaction, so that its calls wait instead of re-entering. */
  detached<T>(fn: () => T): T {
    return this.scopes.outside(() => this.services.frames.run(undefined, fn));
  }

  /** @internal For a transaction that has begun. Its adapter must end the scope. */
  openScope(options?: ScopeOptions): ReleaseScope {
    return this.scopes.open(options);
  }

  /** @internal */
  currentScope(): ReleaseScope | undefined {
    return this.scopes.current();
  }

  /** @internal Gives the scope of the open transaction, for libraries whose transactions cannot be wrapped. */
  set ambientScope(find: (() => ReleaseScope | undefined) | undefined) {
    this.scopes.ambient = find;
  }

  /** @internal Checks `options`, also against what the store can do, and fills in this engine's defaults. */
  terms(options?: LockOptions, method?: string, handOff = false): Terms {
    const { defaults, store } = this.settings;
    if (options === undefined) return defaults;
    const terms = resolveTerms(defaults, options, method);
    const objection = store.whyUnsupported?.({ mode: modeOf(terms.permits), fair: terms.fair, handOff });
    if (objection) throw new LockUsageError(objection);
    return terms;
  }

  /** Connects if need be, and rejects with `LockUnavailableError` if the store cannot serve locks. */
  async ping(): Promise<void> {
    const failure = await this.services.keys.transport.breaker.check();
    if (failure) throw LockUnavailableError.causedBy(failure);
  }

  /** @internal Waits for work that must end before the app is torn down, out of the one `shutdownTimeout`. */
  async drain(work: Counter): Promise<void> {
    const startedAt = this.clock.now();
    await work.drained(this.clock, this.shutdownTimeLeft);
    this.shutdownTimeLeft = Math.max(0, this.shutdownTimeLeft - (this.clock.now() - startedAt));
  }

  /**
   * Rejects waiting calls, gives running ones `shutdownTimeout` to finish, and disconnects. Locks still held
   * then are aborted and left to expire, since releasing them would let others into work that is still running.
   */
  close(): Promise<void> {
    return (this.closing ??= this.shutDown());
  }

  private call(key: LockKey, terms: Terms, signal: AbortSignal | undefined): Call {
    return new Call(normalizeKeys(key), terms, signal, this.clock.now());
  }

  private start(call: Call, entered: (handle: Handle) => void, failed: (error: unknown) => void): void {
    new Acquisition(this.services, call, this.scopes.current(), entered, failed).start();
  }

  private async shutDown(): Promise<void> {
    const { keys, timers, frames, activeCalls } = this.services;
    const { transport } = keys;
    this.admitOnly('holders');
    await this.drain(activeCalls);
    this.admitOnly('nobody');
    for (const grant of keys.allGrants()) grant.lose('shutdown');
    if (!transport.breaker.outage) await transport.unreturned.drained(this.clock, STORE_TIMEOUT);
    await transport.close();
    timers.stop();
    // Until then they are never collected, and every promise of the process pays for them.
    frames.disable();
    this.scopes.close();
    // The calls that were just turned away report their failure first.
    await new Promise<void>((resolve) => this.clock.defer(resolve));
    this.events.close();
  }

  private admitOnly(openTo: 'holders' | 'nobody'): void {
    this.services.openTo = openTo;
    for (const state of this.services.keys.allStates()) {
      // Last first, so that the queues do not ask the store on behalf of each new first call.
      for (const waiter of state.waitingCalls().reverse()) waiter.leaveIfClosed();
    }
  }
}

function expectFunction(value: unknown, usage: string): void {
  if (typeof value !== 'function') throw new LockUsageError(usage);
}
