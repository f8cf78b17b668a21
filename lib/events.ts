import { inspect } from 'node:util';
import type { LossReason } from './errors.js';
import type { LockMode } from './lock.js';

/** What every event about a call has. */
export interface CallFacts {
  /** The same in all events of one call, and different for each call in this process. */
  call: number;
  keys: readonly string[];
  /** The key template or the call's `name`: safe as a metric label. */
  name: string;
  mode: LockMode;
}

/** What every event about a grant has. */
export interface GrantFacts {
  key: string;
  name: string;
}

/** What every event about a tick has. */
export interface TickFacts {
  job: string;
  /** When the tick was scheduled, in milliseconds since the epoch. */
  tick: number;
}

/**
 * Why a tick did not run. `overlap`: the run before had not ended. `unavailable`: the store failed, as `error` tells.
 * `stalled`: the process or the store stood still until the next tick was due. `paused`: the job is paused.
 */
export type SkipReason = 'overlap' | 'unavailable' | 'stalled' | 'paused';

/**
 * Something that happened in this process. Times are milliseconds. Each `waiting` is followed by one of
 * `acquired`, `busy` and `failed`, and each `acquired` by one `released`, also after `lost`.
 */
export type LockEvent =
  | ({ type: 'waiting' } & CallFacts)
  | ({ type: 'acquired'; token: number; waited: number; resumed: boolean } & CallFacts)
  | ({ type: 'busy'; waited: number; wait: number; method: string } & CallFacts)
  | ({ type: 'failed'; waited: number; error: unknown } & CallFacts)
  | ({ type: 'released'; token: number; heldFor: number } & CallFacts)
  | ({ type: 'lost'; token: number; reason: LossReason; forcedBy?: string | undefined } & CallFacts)
  | ({ type: 'duplicate' } & CallFacts)
  | ({ type: 'handed-off'; token: number; ttl: number } & CallFacts)
  | ({ type: 'held-too-long'; token: number; heldFor: number } & CallFacts)
  | ({ type: 'ran-unlocked'; error: Error } & Omit<CallFacts, 'call'>)
  | ({ type: 'renewed' } & GrantFacts)
  | ({ type: 'renewal-failed'; error: Error } & GrantFacts)
  | { type: 'store-down'; error: Error }
  | { type: 'store-up'; downFor: number }
  | ({ type: 'job-ran'; attempt: number; duration: number } & TickFacts)
  | ({ type: 'job-delayed'; error: Error } & TickFacts)
  | ({ type: 'job-interrupted'; attempt: number; replica: string } & TickFacts)
  | ({ type: 'job-skipped'; reason: SkipReason; error?: Error } & TickFacts)
  | ({ type: 'job-failed'; attempt: number; duration: number; error: unknown } & TickFacts);

/** It may be async. What it throws or rejects with becomes a process warning. */
export type LockListener = (event: LockEvent) => unknown;

export interface ListenOptions {
  /** With `false` the listener is sure to hear of trouble only, and costs healthy calls nothing. */
  routine?: boolean;
  /** Called after the last event, or at once if the engine has closed. */
  onClose?: () => void;
}

interface Subscription {
  readonly listener: (event: LockEvent) => void;
  readonly routine: boolean;
  readonly onClose: () => void;
}

/** Delivers events, and keeps the failures of listeners away from locks. */
export class EventBus {
  /** @internal Whether anyone wants the events of calls that go well. Until then, they are not even built. */
  observed = false;
  /** @internal Lets a tracer start the body of a call inside a context of its own. It must call `start` once, at once. */
  aroundBody: ((call: number, start: () => void) => void) | undefined;
  private subscriptions: readonly Subscription[] = [];
  private closed = false;

  /** Gives a function that unsubscribes. */
  subscribe(listener: LockListener, { routine = true, onClose }: ListenOptions = {}): () => void {
    const entry = { listener: contained(listener), routine, onClose: contained<void>(() => onClose?.()) };
    if (this.closed) entry.onClose();
    else this.replace([...this.subscriptions, entry]);
    return () => this.replace(this.subscriptions.filter((each) => each !== entry));
  }

  /** @internal */
  emit(event: LockEvent): void {
    for (const { listener } of this.subscriptions) listener(event);
  }

  /** @internal */
  close(): void {
    const { subscriptions } = this;
    this.closed = true;
    this.replace([]);
    for (const { onClose } of subscriptions) onClose();
  }

  private replace(subscriptions: readonly Subscription[]): void {
    this.subscriptions = subscriptions;
    this.observed = subscriptions.some(({ routine }) => routine);
  }
}

/** Turns the first failure of `listener` into a warning. It may fail on every event, so the rest are dropped. */
export function contained<T>(listener: (value: T) => unknown): (value: T) => void {
  let warned = false;
  const warn = (error: unknown): void => {
    if (warned) return;
    warned = true;
    process.emitWarning('A listener of lock events failed. Its later failures are not reported.', {
      type: 'LockListenerWarning',
      detail: inspect(error),
    });
  };
  return (value) => {
    try {
      (listener(value) as Partial<Promise<unknown>> | null | undefined)?.catch?.(warn);
    } catch (error) {
      warn(error);
    }
  };
}
