import { emitWarning, nextTick } from 'node:process';
import { clearTimeout, setTimeout } from 'node:timers';
import type { Operation, Replies, Reply } from '../operations.js';
import type { StoreConnection, StoreFailure } from '../store.js';

const REMINDER_INTERVAL = 250;

interface Letter {
  operation: Operation;
  resolve: (reply: Reply) => void;
  reject: (failure: Error) => void;
}

/** One server of a quorum. It sends operations together and in order, and knows whether it is worth waiting for. */
export class Member {
  /** It has failed or kept the others waiting, and not answered since. So it is waited for once, not by every call. */
  absent = false;
  private outbox: Letter[] = [];
  private readonly owed: Operation[] = [];
  private reminder: NodeJS.Timeout | undefined;
  private warned = false;
  private closed = false;

  constructor(
    readonly index: number,
    readonly connection: StoreConnection,
  ) {}

  ask<O extends Operation>(operation: O): Promise<Replies[O['type']]> {
    return new Promise<Reply>((resolve, reject) => {
      if (this.outbox.push({ operation, resolve, reject }) === 1) nextTick(() => this.flush());
    }) as Promise<Replies[O['type']]>;
  }

  /** For operations whose loss costs only time. */
  tell(operation: Operation): void {
    this.ask(operation).catch(() => undefined);
  }

  /** Sends `operation` once the server answers again. */
  owe(operation: Operation): void {
    if (this.closed) return;
    this.owed.push(operation);
    // An idle app sends nothing else that could show that the server is back. One answer brings out the rest.
    this.reminder ??= setTimeout(() => {
      this.reminder = undefined;
      this.pay(this.owed.splice(-1));
    }, REMINDER_INTERVAL).unref();
  }

  close(): Promise<void> {
    this.closed = true;
    clearTimeout(this.reminder);
    return this.connection.close();
  }

  private pay(operations: readonly Operation[]): void {
    for (const operation of operations) this.ask(operation).catch(() => this.owe(operation));
  }

  /** The other servers hide a wrong setting of this one until the day that its vote is needed. */
  private noted(failure: StoreFailure): StoreFailure {
    if (failure.permanent && !this.warned) {
      this.warned = true;
      emitWarning(`RedlockStore cannot use server ${this.index + 1}: ${failure.message}`, 'RedlockWarning');
    }
    return failure;
  }

  private flush(): void {
    const letters = this.outbox;
    this.outbox = [];
    this.connection.execute(
      letters.map(({ operation }) => operation),
      (index, outcome) => {
        const { resolve, reject } = letters[index] as Letter;
        this.absent = typeof outcome === 'object' && 'message' in outcome;
        if (this.absent) return reject(this.noted(outcome as StoreFailure));
        resolve(outcome as Reply);
        if (this.owed.length > 0) this.pay(this.owed.splice(0));
      },
    );
  }
}
