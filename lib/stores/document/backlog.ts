import { toError } from '../../errors.js';
import { now, sleep, systemClock } from '../../support/clock.js';
import { countDown } from '../../support/countdown.js';
import type { Operation, Reply } from '../operations.js';
import { STORE_TIMEOUT } from '../protocol.js';
import type { Answer } from '../store.js';
import { type DocumentKind, kindOf } from './document.js';

/** Operations on one document that are applied together, in order. */
export interface DocumentBatch {
  readonly kind: DocumentKind;
  readonly key: string;
  readonly operations: readonly Operation[];
  /** When the first of them arrived, on the clock of `performance.now()`. */
  readonly since: number;
  /** How often `retry` has been called. */
  readonly retries: number;
  /** Answers each operation with its reply, or all with one error. Only the first call counts. */
  settle(outcome: readonly (Reply | Error)[] | Error): void;
  /** Has the batch worked on again after `delay`, with the operations that have arrived since. Only if nothing was written. */
  retry(delay: number): void;
}

export interface BacklogLimits {
  /** The most documents given to one call of `work`. */
  documents: number;
  /** The most calls of `work` under way. */
  concurrency: number;
}

/** One call of `execute`. */
interface Submission {
  /** The engine no longer waits for the answers. */
  timedOut: boolean;
  answer: Answer;
}

class Batch implements DocumentBatch {
  readonly operations: Operation[] = [];
  readonly since = now();
  retries = 0;
  retryDelay: number | undefined;
  private askers: { submission: Submission; index: number }[] = [];

  constructor(
    readonly kind: DocumentKind,
    readonly key: string,
  ) {}

  get timedOut(): boolean {
    return this.askers.every(({ submission }) => submission.timedOut);
  }

  add(operation: Operation, submission: Submission, index: number): void {
    this.operations.push(operation);
    this.askers.push({ submission, index });
  }

  append(later: Batch): void {
    later.askers.forEach(({ submission, index }, position) =>
      this.add(later.operations[position] as Operation, submission, index),
    );
  }

  settle(outcome: readonly (Reply | Error)[] | Error): void {
    const { askers } = this;
    this.askers = [];
    askers.forEach(({ submission, index }, position) =>
      submission.answer(index, 'message' in outcome ? outcome : (outcome[position] as Reply | Error)),
    );
  }

  retry(delay: number): void {
    this.retries++;
    this.retryDelay = delay;
  }
}

/**
 * Groups operations by document and hands them to `work`, never one document to two calls at once. So those on
 * one key stay in order, and those that arrive while it is being written share the next write.
 */
export class Backlog {
  private readonly waiting = new Map<string, Batch>();
  private readonly busy = new Set<string>();
  private running = 0;

  /** `work` settles or retries each batch. If it rejects, the other batches fail with its error. */
  constructor(
    private readonly work: (batches: DocumentBatch[]) => Promise<void>,
    private readonly limits: BacklogLimits,
  ) {}

  /** Has the signature of `StoreConnection.execute`. */
  execute(operations: readonly Operation[], answer: Answer): void {
    let unanswered = operations.length;
    if (unanswered === 0) return;
    const cancel = countDown(systemClock, STORE_TIMEOUT, () => (submission.timedOut = true));
    const submission: Submission = {
      timedOut: false,
      answer(index, outcome) {
        if (--unanswered === 0) cancel();
        answer(index, outcome);
      },
    };
    operations.forEach((operation, index) => {
      const kind = kindOf(operation);
      const name = `${kind} ${operation.key}`;
      const batch = this.waiting.get(name) ?? new Batch(kind, operation.key);
      this.waiting.set(name, batch);
      batch.add(withoutEarlyGrant(operation), submission, index);
    });
    this.startWork();
  }

  private startWork(): void {
    while (this.running < this.limits.concurrency) {
      const batches = this.take();
      if (batches.size === 0) return;
      void this.run(batches);
    }
  }

  private take(): Map<string, Batch> {
    const batches = new Map<string, Batch>();
    for (const [name, batch] of this.waiting) {
      if (this.busy.has(name)) continue;
      this.waiting.delete(name);
      // Work that nobody waits for would keep a slow store from catching up.
      if (batch.timedOut) queueMicrotask(() => batch.settle(new Error('it is too slow for this many calls')));
      else if (batches.set(name, batch).size === this.limits.documents) break;
    }
    return batches;
  }

  private async run(batches: Map<string, Batch>): Promise<void> {
    this.running++;
    for (const name of batches.keys()) this.busy.add(name);
    try {
      await this.work([...batches.values()]);
    } catch (error) {
      for (const batch of batches.values()) if (batch.retryDelay === undefined) batch.settle(toError(error));
    }
    for (const [name, batch] of batches) {
      if (batch.retryDelay === undefined) this.busy.delete(name);
      else void this.putBack(name, batch, batch.retryDelay);
    }
    this.running--;
    this.startWork();
  }

  /** The document stays busy during the delay, so that no later operation overtakes the batch. */
  private async putBack(name: string, batch: Batch, delay: number): Promise<void> {
    batch.retryDelay = undefined;
    await (delay > 0 ? sleep(systemClock, delay) : undefined);
    const later = this.waiting.get(name);
    if (later) batch.append(later);
    this.waiting.set(name, batch);
    this.busy.delete(name);
    this.startWork();
  }
}

/**
 * A grant that comes in a hint must be renewed at once, before the body can block the event loop. A write that
 * waits in a backlog, or can lose a race, may be too late for that. So waiters get plain offers.
 */
function withoutEarlyGrant(operation: Operation): Operation {
  if (operation.type !== 'acquire' || operation.askedAt === undefined) return operation;
  const plain = { ...operation };
  delete plain.askedAt;
  return plain;
}
