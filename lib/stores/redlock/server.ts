import { emitWarning, nextTick } from 'node:process';
import { clearTimeout, setTimeout } from 'node:timers';
import type { Operation, Replies, Reply } from '../operations.js';
import type { StoreConnection, StoreFailure } from '../store.js';

/** A batch is one script, which blocks its server while it runs and can take only so many keys. */
const LARGEST_BATCH = 64;
const RETRY_INTERVAL = 250;

/** Takes either a reply or a failure. */
export type Callback<R> = (reply: R | undefined, failure?: StoreFailure) => void;

/** One server of a quorum. It sends operations together and in order, and knows whether it is worth waiting for. */
export class Server {
  /** It has failed or kept the others waiting, and not answered since. So it is waited for once, not by every call. */
  absent = false;
  /** It last took more than twice as long as a majority, so another round with that majority is the quicker way. */
  slow = false;
  private operations: Operation[] = [];
  private callbacks: Callback<Reply>[] = [];
  private readonly undelivered: Operation[] = [];
  private retryTimer: NodeJS.Timeout | undefined;
  private warned = false;
  private closed = false;

  constructor(
    readonly index: number,
    readonly connection: StoreConnection,
  ) {}

  /** Adds `operation` to the next batch. Never calls back before it returns. */
  send<O extends Operation>(operation: O, callback: Callback<Replies[O['type']]>): void {
    this.callbacks.push(callback as Callback<Reply>);
    if (this.operations.push(operation) === 1) nextTick(() => this.flush());
  }

  ask<O extends Operation>(operation: O): Promise<Replies[O['type']]> {
    return new Promise((resolve, reject) => {
      this.send(operation, (reply, failure) =>
        failure ? reject(failure) : resolve(reply as Replies[O['type']]),
      );
    });
  }

  /** Sends `operation` when the server answers again, as often as it takes. */
  deliverLater(operation: Operation): void {
    if (this.closed) return;
    this.undelivered.push(operation);
    // An idle app sends nothing else that could show that the server is back. One answer brings out the rest.
    this.retryTimer ??= setTimeout(() => {
      this.retryTimer = undefined;
      this.deliver(this.undelivered.splice(-1));
    }, RETRY_INTERVAL).unref();
  }

  /** Sends what has been collected. */
  flush(): void {
    const { operations, callbacks } = this;
    if (operations.length === 0) return;
    this.operations = [];
    this.callbacks = [];
    for (let start = 0; start < operations.length; start += LARGEST_BATCH) {
      this.connection.execute(operations.slice(start, start + LARGEST_BATCH), (index, outcome) =>
        this.answer(callbacks[start + index] as Callback<Reply>, outcome),
      );
    }
  }

  close(): Promise<void> {
    this.closed = true;
    clearTimeout(this.retryTimer);
    return this.connection.close();
  }

  private deliver(operations: readonly Operation[]): void {
    for (const operation of operations)
      this.send(operation, (_, failure) => failure && this.deliverLater(operation));
  }

  private answer(callback: Callback<Reply>, outcome: Reply | Error): void {
    const failure: StoreFailure | undefined =
      typeof outcome === 'object' && 'message' in outcome ? outcome : undefined;
    this.absent = failure !== undefined && !failure.keyOnly;
    if (failure) {
      if (this.absent) this.warnIfUnusable(failure);
      return callback(undefined, failure);
    }
    callback(outcome as Reply);
    if (this.undelivered.length > 0) this.deliver(this.undelivered.splice(0));
  }

  /** The other servers hide a wrong setting of this one until the day that its vote is needed. */
  private warnIfUnusable(failure: StoreFailure): void {
    if (!failure.permanent || this.warned) return;
    this.warned = true;
    emitWarning(`RedlockStore cannot use server ${this.index + 1}: ${failure.message}`, 'RedlockWarning');
  }
}
