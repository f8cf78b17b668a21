import { LockBusyError, LockUnavailableError } from '../errors.js';
import { STORE_TIMEOUT } from '../stores/protocol.js';
import type { StoreFailure } from '../stores/store.js';
import type { Call } from './call.js';
import type { Hold } from './hold.js';
import type { Linked } from '../support/list.js';
import type { Runtime } from './runtime.js';
import { type Alarm, now } from './schedule.js';

/** How long a call whose wait is over stays for a first answer. Short of a store timeout, for timer lag. */
export const PATIENCE = STORE_TIMEOUT - 100;

/** Where a waiter stands: in a line for the store, or behind its siblings inside a hold. */
export interface Queue {
  /** Why the store failed when it was last asked. */
  readonly failure: StoreFailure | undefined;
  /** Whether it is known that somebody else has the lock. */
  readonly blocked: boolean;
  leave(waiter: Waiter): void;
  /** Asks to be told as soon as the store has said whether the lock is free. */
  awaitVerdict(waiter: Waiter): void;
}

/** One call waiting for one key. */
export class Waiter implements Alarm, Linked<Waiter> {
  dueAt = 0;
  slot = -1;
  previous: Waiter | undefined = undefined;
  next: Waiter | undefined = undefined;
  queue: Queue | undefined = undefined;
  /** The wait is over, and only the store's answer is missing. */
  overdue: boolean;
  private extended = false;
  private stopListening: (() => void) | undefined = undefined;

  constructor(
    private readonly runtime: Runtime,
    readonly call: Call,
    readonly key: string,
    /** Asks once, and takes no place in the store's queue. */
    readonly once: boolean,
    private readonly resolve: (hold: Hold) => void,
    private readonly reject: (error: unknown) => void,
  ) {
    this.overdue = once;
  }

  /** Called by the queue that takes it in. The clock runs on if it moves to another. */
  standIn(queue: Queue): void {
    const moved = this.queue !== undefined;
    this.queue = queue;
    if (moved) return;
    const { until, signal, startedAt } = this.call;
    const dueAt = this.once ? Math.min(until, until === startedAt ? until : now()) + PATIENCE : until;
    if (dueAt < Infinity) this.runtime.schedule.set(this, dueAt);
    if (signal) this.stopListening = onAbort(signal, () => this.giveUp(signal.reason));
  }

  /** Its queue has already let it out. */
  admit(hold: Hold): void {
    this.stop();
    this.resolve(hold);
  }

  /** Its queue has already let it out. */
  refuse(error: unknown): void {
    this.stop();
    this.reject(error);
  }

  giveUp(error: unknown): void {
    const { queue } = this;
    if (!queue) return;
    this.refuse(error);
    queue.leave(this);
  }

  busy(): LockBusyError {
    return new LockBusyError(this.call.keys, this.call.terms.wait);
  }

  ring(time: number, stalled: boolean): void {
    const queue = this.queue as Queue;
    const { failure } = queue;
    if (!failure && queue.blocked && !this.once) return this.giveUp(this.busy());

    const lastChance = (failure ? this.call.startedAt : this.call.until) + PATIENCE;
    if (!this.overdue && time < lastChance) {
      this.overdue = true;
      queue.awaitVerdict(this);
      return this.runtime.schedule.set(this, lastChance);
    }
    if (stalled && !this.extended) {
      this.extended = true;
      return this.runtime.schedule.set(this, time + STORE_TIMEOUT / 10);
    }
    this.giveUp(
      LockUnavailableError.causedBy(failure ?? new Error('it did not answer in time'), this.call.keys),
    );
  }

  private stop(): void {
    this.queue = undefined;
    this.runtime.schedule.clear(this);
    this.stopListening?.();
  }
}

const abortCallbacks = new WeakMap<AbortSignal, Set<() => void>>();

/** One listener for each signal: Node warns from the eleventh on, and removes them in linear time. */
function onAbort(signal: AbortSignal, callback: () => void): () => void {
  let callbacks = abortCallbacks.get(signal);
  if (!callbacks) {
    const created = (callbacks = new Set());
    abortCallbacks.set(signal, created);
    signal.addEventListener('abort', () => created.forEach((each) => each()), { once: true });
  }
  callbacks.add(callback);
  return () => callbacks.delete(callback);
}
