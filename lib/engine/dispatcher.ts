import type { AsyncResource } from 'node:async_hooks';
import { setImmediate } from 'node:timers';
import { toError } from '../errors.js';
import type { Operation, Replies, Reply } from '../stores/operations.js';
import { STORE_TIMEOUT } from '../stores/protocol.js';
import type { StoreConnection, StoreFailure } from '../stores/store.js';
import type { Health } from './health.js';
import { type Linked, List } from '../support/list.js';
import { type Alarm, now, type Schedule } from './schedule.js';

/** A full batch leaves at once, so that the store works on it while this process builds the next. */
const BATCH_WEIGHT = 32;
/** A store that has nothing to do gets its first batch sooner. */
export const FIRST_BATCH_WEIGHT = 4;
/** Nobody waits for a renewal, so more of them share a batch. */
export const RENEWAL_WEIGHT = 1 / 4;
/** More would only queue in the store, where they time out and hold up renewals. */
const MAX_BATCHES_IN_FLIGHT = 64;

/** Takes either a reply or a failure, exactly once. It is never called inside `send`. */
export type Callback<R> = (reply: R | undefined, failure: StoreFailure | undefined) => void;

/** Sends the operations of one event-loop turn to the store together, and sees that each is answered in time. */
export class Dispatcher {
  private building: Batch | undefined;
  private flushQueued = false;
  private readonly tasks: (() => void)[] = [];
  private readonly inFlight = new List<Batch>();
  private readonly heldBack: Batch[] = [];

  constructor(
    private readonly connection: () => StoreConnection,
    readonly schedule: Schedule,
    readonly health: Health,
    private readonly scope: AsyncResource,
  ) {}

  send<O extends Operation>(operation: O, callback: Callback<Replies[O['type']]>, weight = 1): void {
    const batch = (this.building ??= new Batch(this));
    batch.add(operation, callback as Callback<Reply>, weight);
    if (batch.weight >= (this.inFlight.size > 0 ? BATCH_WEIGHT : FIRST_BATCH_WEIGHT)) this.flush();
    else this.queueFlush();
  }

  /** Runs `task` at the end of this event-loop turn, in time for what it sends to leave with the rest. */
  atEndOfTurn(task: () => void): void {
    this.tasks.push(task);
    this.queueFlush();
  }

  /** `send` as a promise, for operations off the hot path. */
  ask<O extends Operation>(operation: O): Promise<Replies[O['type']]> {
    return new Promise((resolve, reject) => {
      this.send(operation, (reply, failure) =>
        failure ? reject(failure) : resolve(reply as Replies[O['type']]),
      );
    });
  }

  /** Fails whatever is still unanswered, for there will be no timer to do it. */
  abandon(): void {
    while (this.inFlight.first) this.inFlight.first.failAll(new Error('the app has closed'));
  }

  finished(batch: Batch): void {
    this.inFlight.remove(batch);
    const next = this.inFlight.size < MAX_BATCHES_IN_FLIGHT && this.heldBack.shift();
    if (next) this.start(next);
  }

  private queueFlush(): void {
    if (this.flushQueued) return;
    this.flushQueued = true;
    setImmediate(this.endOfTurn);
  }

  private readonly endOfTurn = (): void => {
    if (this.tasks.length > 0) for (const task of this.tasks.splice(0)) task();
    this.flushQueued = false;
    this.flush();
  };

  private flush(): void {
    const batch = this.building;
    if (!batch) return;
    this.building = undefined;
    if (this.inFlight.size < MAX_BATCHES_IN_FLIGHT && this.heldBack.length === 0) return this.start(batch);
    const [acquires, rest] = batch.split();
    if (rest.operations.length > 0) this.start(rest);
    if (acquires.operations.length > 0) this.heldBack.push(acquires);
  }

  private start(batch: Batch): void {
    this.inFlight.push(batch);
    this.scope.runInAsyncScope(() => batch.start(this.connection));
  }
}

class Batch implements Alarm, Linked<Batch> {
  previous: Batch | undefined = undefined;
  next: Batch | undefined = undefined;
  dueAt = 0;
  slot = -1;
  weight = 0;
  readonly operations: Operation[] = [];
  private readonly callbacks: (Callback<Reply> | undefined)[] = [];
  private unanswered = 0;
  private sentAt = 0;
  private starting = false;
  private extended = false;

  constructor(private readonly dispatcher: Dispatcher) {}

  add(operation: Operation, callback: Callback<Reply> | undefined, weight: number): void {
    this.operations.push(operation);
    this.callbacks.push(callback);
    this.weight += weight;
    this.unanswered++;
  }

  /** Parts the acquires, which can wait, from what holders depend on. */
  split(): [acquires: Batch, rest: Batch] {
    const parts: [Batch, Batch] = [new Batch(this.dispatcher), new Batch(this.dispatcher)];
    this.operations.forEach((each, index) =>
      parts[each.type === 'acquire' ? 0 : 1].add(each, this.callbacks[index], 1),
    );
    return parts;
  }

  start(connection: () => StoreConnection): void {
    this.sentAt = now();
    this.dispatcher.schedule.set(this, this.sentAt + STORE_TIMEOUT);
    this.starting = true;
    try {
      connection().execute(this.operations, (index, outcome) => this.answer(index, outcome));
    } catch (error) {
      this.failAll(toError(error));
    }
    this.starting = false;
  }

  ring(time: number, stalled: boolean): void {
    if (stalled && !this.extended) {
      this.extended = true;
      this.dispatcher.schedule.set(this, time + STORE_TIMEOUT / 10);
    } else {
      this.failAll(new Error(`it did not answer within ${STORE_TIMEOUT} ms`));
    }
  }

  failAll(failure: Error): void {
    this.callbacks.forEach((_, index) => this.answer(index, failure));
  }

  private answer(index: number, outcome: Reply | Error): void {
    if (this.starting) return void Promise.resolve().then(() => this.answer(index, outcome));
    const callback = this.callbacks[index];
    if (!callback) return;
    this.callbacks[index] = undefined;
    const { dispatcher } = this;
    if (--this.unanswered === 0) {
      dispatcher.schedule.clear(this);
      dispatcher.finished(this);
    }
    // By shape: an error from Node's own modules is no `Error` inside a test sandbox.
    if (typeof outcome === 'object' && 'message' in outcome) {
      dispatcher.health.failed(this.sentAt);
      callback(undefined, outcome);
    } else {
      dispatcher.health.answered();
      callback(outcome, undefined);
    }
  }
}
