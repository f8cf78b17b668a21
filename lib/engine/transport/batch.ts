import { toError } from '../../errors.js';
import type { Operation, Reply } from '../../stores/operations.js';
import { STORE_TIMEOUT } from '../../stores/protocol.js';
import type { StoreConnection, StoreFailure } from '../../stores/store.js';
import { countDown } from '../../support/countdown.js';
import type { Linked } from '../../support/list.js';
import type { Timers } from '../../support/timers.js';
import { type Breaker, noAnswer } from './breaker.js';

/** Takes either a reply or a failure, exactly once. It is never called inside `send`. */
export type Callback<R> = (reply: R | undefined, failure: StoreFailure | undefined) => void;

interface BatchOwner {
  readonly timers: Timers;
  readonly breaker: Breaker;
  connection(): StoreConnection;
  finished(batch: Batch): void;
}

/** Operations that go to the store together. Each gets an answer or a failure within a store timeout. */
export class Batch implements Linked<Batch> {
  previous: Batch | undefined = undefined;
  next: Batch | undefined = undefined;
  weight = 0;
  private readonly operations: Operation[] = [];
  private readonly callbacks: (Callback<Reply> | undefined)[] = [];
  private unanswered = 0;
  private sentAt = 0;
  private starting = false;
  private cancelTimeout: (() => void) | undefined = undefined;

  constructor(private readonly owner: BatchOwner) {}

  add(operation: Operation, callback: Callback<Reply> | undefined, weight: number): void {
    this.operations.push(operation);
    this.callbacks.push(callback);
    this.weight += weight;
    this.unanswered++;
  }

  /** Separates the acquires, which can wait, from what holders depend on. */
  split(): [acquires: Batch, rest: Batch] {
    const parts: [Batch, Batch] = [new Batch(this.owner), new Batch(this.owner)];
    this.operations.forEach((each, index) =>
      parts[each.type === 'acquire' ? 0 : 1].add(each, this.callbacks[index], 1),
    );
    return parts;
  }

  start(): void {
    const { owner } = this;
    this.sentAt = owner.timers.now();
    this.cancelTimeout = countDown(owner.timers, STORE_TIMEOUT, () => this.failAll(noAnswer()));
    this.starting = true;
    try {
      owner.connection().execute(this.operations, (index, outcome) => this.answer(index, outcome));
    } catch (error) {
      this.failAll(toError(error));
    }
    this.starting = false;
  }

  failAll(failure: Error): void {
    this.callbacks.forEach((_, index) => this.answer(index, failure));
  }

  private answer(index: number, outcome: Reply | Error): void {
    if (this.starting) return void Promise.resolve().then(() => this.answer(index, outcome));
    const callback = this.callbacks[index];
    if (!callback) return;
    this.callbacks[index] = undefined;
    const { owner } = this;
    if (--this.unanswered === 0) {
      this.cancelTimeout?.();
      owner.finished(this);
    }
    // By shape: an error from Node's own modules is no `Error` inside a test sandbox.
    if (typeof outcome === 'object' && 'message' in outcome) {
      if (!(outcome as StoreFailure).keyOnly) owner.breaker.failed(this.sentAt);
      callback(undefined, outcome);
    } else {
      owner.breaker.answered(typeof outcome === 'object' && 'token' in outcome);
      callback(outcome, undefined);
    }
  }
}
