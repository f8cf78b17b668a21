import { AsyncLocalStorage } from 'node:async_hooks';
import { type EngineOptions, type EngineSettings, resolveEngineOptions } from '../engine-options.js';
import { LockBusyError, LockUnavailableError, LockUsageError, type UnavailableReason } from '../errors.js';
import type { EventBus } from '../events.js';
import { type LockKey, normalizeKeys } from '../keys.js';
import type { Lock } from '../lock.js';
import { STORE_TIMEOUT } from '../stores/protocol.js';
import { type LockOptions, modeOf, resolveTerms, type Terms } from '../terms.js';
import { Call } from './call.js';
import { enclosingHold, type Frame, liveFrame } from './frame.js';
import { Handle, type HandleHost } from './handle.js';
import type { Hold } from './hold.js';
import { type KeyTaker, takeAll } from './multi-key.js';
import { Registry } from './registry.js';
import { type Body, runBody } from './run-body.js';
import { Runtime } from './runtime.js';
import { now } from './schedule.js';
import { Tally } from './tally.js';
import { Waiter } from './waiter.js';

const MAX_WAITING_CALLS = 100_000;

/** The locks of one app, with no framework around them. */
export class LockEngine {
  /** What happens to this engine's locks. */
  readonly events: EventBus;
  /** Looks into the store: locks of every process, and records. */
  readonly registry: Registry;

  private readonly settings: EngineSettings;
  private readonly runtime: Runtime;
  private readonly host: HandleHost;
  private readonly context = new AsyncLocalStorage<Frame | undefined>();
  /** Calls that wait or hold. */
  private readonly activeCalls = new Tally();
  private waitingCalls = 0;
  private closing: Promise<void> | undefined;

  constructor(options: EngineOptions) {
    const settings = (this.settings = resolveEngineOptions(options));
    const runtime = (this.runtime = new Runtime(settings.store, settings.prefix));
    this.events = runtime.events;
    this.registry = new Registry(runtime);
    this.host = {
      runtime,
      context: this.context,
      activeCalls: this.activeCalls,
      longHold: settings.longHold,
    };
  }

  /** Runs `body` under the lock, and gives what it returns. */
  withLock<T>(key: LockKey, body: Body<T>, options?: LockOptions): Promise<T> {
    return new Promise((resolve, reject) => {
      if (typeof body !== 'function')
        throw new LockUsageError('withLock takes the key, a function, then options.');
      const call = this.call(key, this.terms(options), options?.signal);
      this.begin(call, (handle) => runBody(handle, body, resolve, reject), reject);
    });
  }

  /** `withLock` with terms that were resolved once, for callers that repeat them. */
  withTerms<T>(key: LockKey, body: Body<T>, terms: Terms, signal?: AbortSignal): Promise<T> {
    return new Promise((resolve, reject) => {
      this.begin(this.call(key, terms, signal), (handle) => runBody(handle, body, resolve, reject), reject);
    });
  }

  /** Gives a lock that the caller must release. */
  acquire(key: LockKey, options?: LockOptions): Promise<Lock> {
    return new Promise((resolve, reject) => {
      this.begin(this.call(key, this.terms(options), options?.signal), resolve, reject);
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
    return liveFrame(this.context.getStore())?.handle;
  }

  /** Runs `fn` as a stranger to the locks held around it. */
  detached<T>(fn: () => T): T {
    return this.context.run(undefined, fn);
  }

  /** Checks `options`, also against what the store can do, and fills in this engine's defaults. */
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

  /**
   * Rejects waiting calls, gives running ones `shutdownTimeout` to finish, and disconnects. Locks still held
   * then are aborted and left to expire, since releasing them would let others into work that is still running.
   */
  close(): Promise<void> {
    return (this.closing ??= this.shutDown());
  }

  private call(key: LockKey, terms: Terms, signal: AbortSignal | undefined): Call {
    return new Call(normalizeKeys(key), terms, signal, liveFrame(this.context.getStore()));
  }

  /** Takes the keys of `call`. Both callbacks run in the caller's async context, whoever passed the lock on. */
  private begin(call: Call, entered: (handle: Handle) => void, failed: (error: unknown) => void): void {
    const { events } = this;
    const { keys } = call;
    this.activeCalls.add();
    this.waitingCalls++;
    if (events.observed) events.emit({ type: 'waiting', ...call.facts() });

    const taken: Promise<Hold | Hold[]> =
      this.waitingCalls > MAX_WAITING_CALLS
        ? Promise.reject(unavailable(call, 'overload'))
        : keys.length === 1
          ? this.take(call, keys[0] as string, call.terms.wait === 0)
          : takeAll(call, this.taker);
    taken.then(
      (holds) => {
        this.waitingCalls--;
        const handle = new Handle(this.host, call, Array.isArray(holds) ? holds : [holds]);
        if (events.observed) {
          events.emit({
            type: 'acquired',
            token: handle.token,
            waited: now() - call.startedAt,
            ...call.facts(),
          });
        }
        if (events.aroundBody) events.aroundBody(call.id, () => entered(handle));
        else entered(handle);
      },
      (error: unknown) => {
        this.waitingCalls--;
        this.activeCalls.done();
        if (events.observed) {
          const facts = { waited: now() - call.startedAt, ...call.facts() };
          events.emit(
            error instanceof LockBusyError ? { type: 'busy', ...facts } : { type: 'failed', error, ...facts },
          );
        }
        failed(error);
      },
    );
  }

  private readonly taker: KeyTaker = {
    take: (call, key, once) => this.take(call, key, once),
    isBusyLocally: (call, key) =>
      this.runtime.lanes.get(key)?.excludes(call) === true && !enclosingHold(call.frame, key),
  };

  private take(call: Call, key: string, once: boolean): Promise<Hold> {
    return new Promise((resolve, reject) => {
      call.signal?.throwIfAborted();
      const enclosing = enclosingHold(call.frame, key);
      if (!enclosing) this.checkOpen(call);
      (enclosing ?? this.runtime.lane(key)).join(new Waiter(this.runtime, call, key, once, resolve, reject));
    });
  }

  private checkOpen(call: Call): void {
    const { closed, health } = this.runtime;
    // A holder may need other locks to finish its work.
    if (closed || (this.closing && !liveFrame(call.frame))) throw unavailable(call, 'closed');
    if (health.outage && (call.terms.wait < Infinity || health.outage.permanent)) {
      throw LockUnavailableError.causedBy(health.outage, call.keys);
    }
  }

  private async shutDown(): Promise<void> {
    const { runtime } = this;
    this.dismissWaiters((call) => !liveFrame(call.frame));
    await this.activeCalls.drained(this.settings.shutdownTimeout);
    this.dismissWaiters(() => true);
    for (const lane of [...runtime.lanes.values()])
      for (const grant of lane.grants.toArray()) grant.lose('shutdown');
    if (!runtime.health.outage) await runtime.handbacks.drained(STORE_TIMEOUT);
    await runtime.close();
    this.dismissWaiters(() => true);
  }

  private dismissWaiters(dismiss: (call: Call) => boolean): void {
    for (const lane of [...this.runtime.lanes.values()]) {
      // Last first, so that the lines do not ask the store on behalf of each new head.
      for (const waiter of lane.waiters().reverse()) {
        if (dismiss(waiter.call)) waiter.giveUp(unavailable(waiter.call, 'closed'));
      }
    }
  }
}

function unavailable({ keys }: Call, reason: Exclude<UnavailableReason, 'store'>): LockUnavailableError {
  const message =
    reason === 'closed'
      ? 'No lock can be taken, because the app is shutting down.'
      : `No lock can be taken, because ${MAX_WAITING_CALLS} calls are already waiting in this process.`;
  return new LockUnavailableError(message, keys, reason);
}
