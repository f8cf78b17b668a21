import { setImmediate } from 'node:timers/promises';
import { type EngineOptions, type EngineSettings, resolveEngineOptions } from '../engine-options.js';
import { LockBusyError, LockUnavailableError, LockUsageError } from '../errors.js';
import type { EventBus } from '../events.js';
import { type LockKey, normalizeKeys } from '../keys.js';
import type { Lock } from '../lock.js';
import { STORE_TIMEOUT } from '../stores/protocol.js';
import { type LockOptions, modeOf, resolveTerms, type Terms } from '../terms.js';
import { type Clock, systemClock } from '../support/clock.js';
import { Call } from './call.js';
import { liveFrame } from './frame.js';
import { Gate } from './gate.js';
import { Registry } from './registry.js';
import { type Body, runBody } from './run-body.js';
import { Runtime } from './runtime.js';
import { now } from './schedule.js';
import type { Counter } from '../support/counter.js';

/** The locks of one app, with no framework around them. */
export class LockEngine {
  /** What happens to this engine's locks. */
  readonly events: EventBus;
  /** Looks into the store: locks of every process, and records. */
  readonly registry: Registry;

  /** @internal */
  readonly clock: Clock;

  private readonly settings: EngineSettings;
  private readonly runtime: Runtime;
  private readonly gate: Gate;
  /** What is left of `shutdownTimeout`. */
  private patience: number;
  private closing: Promise<void> | undefined;

  constructor(options: EngineOptions) {
    const settings = (this.settings = resolveEngineOptions(options));
    const runtime = (this.runtime = new Runtime(settings.store, settings.prefix));
    this.clock = settings.store.clock ?? systemClock;
    this.events = runtime.events;
    this.registry = new Registry(runtime);
    this.gate = new Gate(runtime, settings.longHold);
    this.patience = settings.shutdownTimeout;
  }

  /** Runs `body` under the lock, and gives what it returns. */
  withLock<T>(key: LockKey, body: Body<T>, options?: LockOptions): Promise<T> {
    return new Promise((resolve, reject) => {
      if (typeof body !== 'function')
        throw new LockUsageError('withLock takes the key, a function, then options.');
      const call = this.call(key, this.terms(options), options?.signal);
      this.gate.begin(call, (handle) => runBody(handle, body, resolve, reject), reject);
    });
  }

  /** @internal `withLock` with terms that were resolved once, for callers that repeat them. */
  withTerms<T>(key: LockKey, body: Body<T>, terms: Terms, signal?: AbortSignal): Promise<T> {
    return new Promise((resolve, reject) => {
      this.gate.begin(
        this.call(key, terms, signal),
        (handle) => runBody(handle, body, resolve, reject),
        reject,
      );
    });
  }

  /** Gives a lock that the caller must release. */
  acquire(key: LockKey, options?: LockOptions): Promise<Lock> {
    return new Promise((resolve, reject) => {
      this.gate.begin(this.call(key, this.terms(options), options?.signal), resolve, reject);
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

  /** The innermost lock of this call chain. */
  current(): Lock | undefined {
    return liveFrame(this.gate.context.getStore())?.handle;
  }

  /** Runs `fn` as a stranger to the locks held around it. */
  detached<T>(fn: () => T): T {
    return this.gate.context.run(undefined, fn);
  }

  /** @internal Checks `options`, also against what the store can do, and fills in this engine's defaults. */
  terms(options?: LockOptions, method?: string): Terms {
    const { defaults, store } = this.settings;
    if (options === undefined) return defaults;
    const terms = resolveTerms(defaults, options, method);
    const objection = store.whyUnsupported?.({ mode: modeOf(terms.permits), fair: terms.fair });
    if (objection) throw new LockUsageError(objection);
    return terms;
  }

  /** Connects if need be, and rejects with `LockUnavailableError` if the store cannot serve locks. */
  async ping(): Promise<void> {
    const failure = await this.runtime.health.check();
    if (failure) throw LockUnavailableError.causedBy(failure);
  }

  /** @internal Waits for work that must end before the app is torn down, out of the one `shutdownTimeout`. */
  async drain(work: Counter): Promise<void> {
    const startedAt = now();
    await work.drained(this.clock, this.patience);
    this.patience = Math.max(0, this.patience - (now() - startedAt));
  }

  /**
   * Rejects waiting calls, gives running ones `shutdownTimeout` to finish, and disconnects. Locks still held
   * then are aborted and left to expire, since releasing them would let others into work that is still running.
   */
  close(): Promise<void> {
    return (this.closing ??= this.shutDown());
  }

  private call(key: LockKey, terms: Terms, signal: AbortSignal | undefined): Call {
    return new Call(normalizeKeys(key), terms, signal, liveFrame(this.gate.context.getStore()));
  }

  private async shutDown(): Promise<void> {
    const { runtime, gate } = this;
    gate.narrow('holders');
    await this.drain(gate.activeCalls);
    gate.narrow('nobody');
    for (const lane of [...runtime.lanes.values()]) {
      for (const grant of lane.grants.toArray()) grant.lose('shutdown');
    }
    if (!runtime.health.outage) await runtime.handbacks.drained(this.clock, STORE_TIMEOUT);
    await runtime.close();
    // Until then it is never collected, and every promise of the process pays for it.
    gate.context.disable();
    // The calls that were just turned away report their failure first.
    await setImmediate();
    this.events.close();
  }
}
