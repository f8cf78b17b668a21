import { toError } from '../../errors.js';
import { now } from '../../support/clock.js';
import type { Operation, Reply } from '../operations.js';
import { STORE_TIMEOUT } from '../protocol.js';
import type { Answer } from '../store.js';
import { type DocumentKind, kindOf } from './document.js';

/** The operations that wait for one document, in order. */
export class Job {
  readonly operations: Operation[] = [];
  /** When the engine stops waiting for the last of them, on the clock of `now()`. */
  deadline = 0;
  private callbacks: ((outcome: Reply | Error) => void)[] = [];

  constructor(
    readonly kind: DocumentKind,
    readonly key: string,
  ) {}

  add(operation: Operation, callback: (outcome: Reply | Error) => void, deadline: number): void {
    this.operations.push(operation);
    this.callbacks.push(callback);
    this.deadline = deadline;
  }

  /** Answers each operation with its reply, or all with one error. Only the first call counts. */
  settle(outcome: readonly (Reply | Error)[] | Error): void {
    const { callbacks } = this;
    this.callbacks = [];
    callbacks.forEach((callback, index) =>
      callback('message' in outcome ? outcome : (outcome[index] as Reply | Error)),
    );
  }
}

export interface BacklogLimits {
  /** The most documents given to one call of `work`. */
  documents: number;
  /** The most calls of `work` under way. */
  concurrency: number;
}

/**
 * Groups operations by document and hands them to `work`, never one document to two calls at once. So those on
 * one key stay in order, and those that arrive while it is being written share the next write.
 */
export class Backlog {
  private readonly waiting = new Map<string, Job>();
  private readonly busy = new Set<string>();
  private running = 0;

  /** `work` settles each job. If it rejects, the jobs it has not settled fail with its error. */
  constructor(
    private readonly work: (jobs: Job[]) => Promise<void>,
    private readonly limits: BacklogLimits,
  ) {}

  /** Has the signature of `StoreConnection.execute`. */
  execute(operations: readonly Operation[], answer: Answer): void {
    const deadline = now() + STORE_TIMEOUT;
    operations.forEach((operation, index) => {
      const kind = kindOf(operation);
      const name = `${kind} ${operation.key}`;
      const job = this.waiting.get(name) ?? new Job(kind, operation.key);
      this.waiting.set(name, job);
      job.add(operation, (outcome) => answer(index, outcome), deadline);
    });
    this.startWork();
  }

  private startWork(): void {
    while (this.running < this.limits.concurrency) {
      const jobs = this.take();
      if (jobs.size === 0) return;
      void this.run(jobs);
    }
  }

  private take(): Map<string, Job> {
    const jobs = new Map<string, Job>();
    const time = now();
    for (const [name, job] of this.waiting) {
      if (this.busy.has(name)) continue;
      this.waiting.delete(name);
      // The engine has given up on it, and a backlog of such work would keep a slow store from catching up.
      if (job.deadline < time)
        queueMicrotask(() => job.settle(new Error('it is too slow for this many calls')));
      else if (jobs.set(name, job).size === this.limits.documents) break;
    }
    return jobs;
  }

  private async run(jobs: Map<string, Job>): Promise<void> {
    this.running++;
    for (const name of jobs.keys()) this.busy.add(name);
    try {
      await this.work([...jobs.values()]);
    } catch (error) {
      for (const job of jobs.values()) job.settle(toError(error));
    }
    for (const name of jobs.keys()) this.busy.delete(name);
    this.running--;
    this.startWork();
  }
}
