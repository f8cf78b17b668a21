import { LockUnavailableError, toError } from '../../errors.js';
import type { EventBus } from '../../events.js';
import type { Operation, Release, Replies, Reply, Revoke } from '../../stores/operations.js';
import { STORE_TIMEOUT } from '../../stores/protocol.js';
import { type StoreConnection, StoreError, type StoreFailure } from '../../stores/store.js';
import { Counter } from '../../support/counter.js';
import { List } from '../../support/list.js';
import { persist } from '../../support/persist.js';
import type { Timers } from '../../support/timers.js';
import { Batch, type Callback } from './batch.js';
import { Breaker } from './breaker.js';

/** A full batch leaves at once, so that the store works on it while this process builds the next. */
const BATCH_WEIGHT = 32;
/** A store that has nothing to do gets its first batch sooner. */
const FIRST_BATCH_WEIGHT = 4;
/** Nobody waits for a renewal, so more of them share a batch. */
const RENEWAL_WEIGHT = 1 / 4;
/** More would only queue in the store, where they time out and hold up renewals. */
const MAX_BATCHES_IN_FLIGHT = 64;
const FIRST_RETRY = 50;
const SLOWEST_RETRY = 400;

/** The engine's way to the store. The operations of one pass of the event loop leave together. */
export class Transport {
  readonly breaker: Breaker;
  /** Grants and places in queues that the store has yet to take back. */
  readonly unreturned = new Counter();
  private opened: StoreConnection | undefined;
  private closed = false;
  private building: Batch | undefined;
  private flushQueued = false;
  private readonly tasks: (() => void)[] = [];
  private readonly inFlight = new List<Batch>();
  private readonly heldBack: Batch[] = [];

  constructor(
    private readonly connect: () => StoreConnection,
    readonly timers: Timers,
    events: EventBus,
  ) {
    this.breaker = new Breaker(async () => this.connection().ping(), timers, events);
  }

  get deliversHints(): boolean {
    return this.opened?.deliversHints === true;
  }

  /** Opened on first use, so that an app that fails to boot leaves no socket behind. */
  connection(): StoreConnection {
    if (this.closed) throw new StoreError('the app has closed', { untouched: true, permanent: true });
    return (this.opened ??= this.timers.context.runInAsyncScope(this.connect));
  }

  send<O extends Operation>(operation: O, callback: Callback<Replies[O['type']]>): void {
    const batch = (this.building ??= new Batch(this));
    const weight = operation.type === 'renew' && operation.lease > 0 ? RENEWAL_WEIGHT : 1;
    batch.add(operation, callback as Callback<Reply>, weight);
    if (batch.weight >= (this.inFlight.size > 0 ? BATCH_WEIGHT : FIRST_BATCH_WEIGHT)) this.flush();
    else this.queueFlush();
  }

  /** `send` as a promise, for operations off the hot path. */
  ask<O extends Operation>(operation: O): Promise<Replies[O['type']]> {
    return new Promise((resolve, reject) => {
      this.send(operation, (reply, failure) =>
        failure ? reject(failure) : resolve(reply as Replies[O['type']]),
      );
    });
  }

  /** `ask`, tried again for one store timeout to ride out a reconnect. Rejects with `LockUnavailableError`. */
  insist<O extends Operation>(operation: O): Promise<Replies[O['type']]> {
    return this.persist(() => this.ask(operation), [operation.key]);
  }

  /** Repeats `attempt` until `until`. By default that is for a store timeout, and not during an outage. */
  async persist<T>(attempt: () => Promise<T>, keys: readonly string[], until?: number): Promise<T> {
    const { clock } = this.timers;
    const end = until ?? clock.now() + STORE_TIMEOUT;
    const retries = (error: unknown): boolean =>
      !(error as StoreFailure).permanent &&
      clock.now() + FIRST_RETRY < end &&
      !(this.breaker.outage && !until);
    try {
      return await persist(clock, attempt, { pause: FIRST_RETRY, retries });
    } catch (error) {
      throw LockUnavailableError.causedBy(toError(error), keys);
    }
  }

  /**
   * Sends `operation` until the store has taken it, or until `expiresAt`, when that no longer matters.
   * `onOutcome` hears of the first attempt only: after one that failed, "not held" may be that attempt's doing.
   */
  giveBack<O extends Release | Revoke>(
    operation: O,
    expiresAt: number,
    onOutcome?: Callback<Replies[O['type']]>,
    retryDelay = FIRST_RETRY,
  ): void {
    const { timers, unreturned } = this;
    unreturned.add();
    this.send(operation, (reply, failure) => {
      onOutcome?.(reply, failure);
      if (!failure || this.closed || timers.now() >= expiresAt) return unreturned.done();
      timers.setTimer(retryDelay, () => {
        const again =
          'keep' in operation ? { ...operation, keep: Math.max(0, operation.keep - retryDelay) } : operation;
        this.giveBack(again, expiresAt, undefined, Math.min(retryDelay * 2, SLOWEST_RETRY));
        unreturned.done();
      });
    });
  }

  /** Runs `task` just before the next batch leaves, so that what it sends goes with that batch. */
  beforeFlush(task: () => void): void {
    this.tasks.push(task);
    this.queueFlush();
  }

  /** Sends what has been collected so far. */
  flush(): void {
    const batch = this.building;
    if (!batch) return;
    this.building = undefined;
    if (this.inFlight.size < MAX_BATCHES_IN_FLIGHT && this.heldBack.length === 0) return this.start(batch);
    const [acquires, rest] = batch.split();
    if (rest.weight > 0) this.start(rest);
    if (acquires.weight > 0) this.heldBack.push(acquires);
  }

  finished(batch: Batch): void {
    this.inFlight.remove(batch);
    const next = this.inFlight.size < MAX_BATCHES_IN_FLIGHT && this.heldBack.shift();
    if (next) this.start(next);
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.opened?.close();
    // There will be no timer to fail what is still unanswered.
    while (this.inFlight.first) this.inFlight.first.failAll(new Error('the app has closed'));
  }

  private queueFlush(): void {
    if (this.flushQueued) return;
    this.flushQueued = true;
    this.timers.clock.defer(this.runTasksAndFlush);
  }

  private readonly runTasksAndFlush = (): void => {
    while (this.tasks.length > 0) for (const task of this.tasks.splice(0)) task();
    this.flushQueued = false;
    this.flush();
  };

  private start(batch: Batch): void {
    this.inFlight.push(batch);
    this.timers.context.runInAsyncScope(() => batch.start());
  }
}
