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
 * Something that happened in this process. Times are milliseconds. Each `waiting` is followed by one of
 * `acquired`, `busy` and `failed`, and each `acquired` by one `released`, also after `lost`.
 */
export type LockEvent =
  | ({ type: 'waiting' } & CallFacts)
  | ({ type: 'acquired'; token: number; waited: number } & CallFacts)
  | ({ type: 'busy'; waited: number } & CallFacts)
  | ({ type: 'failed'; waited: number; error: unknown } & CallFacts)
  | ({ type: 'released'; token: number; heldFor: number } & CallFacts)
  | ({ type: 'lost'; token: number; reason: LossReason } & CallFacts)
  | ({ type: 'held-too-long'; token: number; heldFor: number } & CallFacts)
  | ({ type: 'ran-unlocked'; error: Error } & Omit<CallFacts, 'call'>)
  | ({ type: 'renewed' } & GrantFacts)
  | ({ type: 'renewal-failed'; error: Error } & GrantFacts)
  | { type: 'store-down'; error: Error }
  | { type: 'store-up'; downFor: number }
  | ({ type: 'job-ran'; duration: number } & TickFacts)
  | ({ type: 'job-skipped'; reason: 'overlap' | 'unavailable'; error?: Error } & TickFacts)
  | ({ type: 'job-failed'; duration: number; error: unknown } & TickFacts);

export type LockListener = (event: LockEvent) => void;

/** Delivers events, and keeps the failures of listeners away from locks. */
export class EventBus {
  /** Whether anyone wants the events of calls that go well. Until then, they are not even built. */
  observed = false;
  /** Lets a tracer start the body of a call inside a context of its own. It must call `start` once, at once. */
  aroundBody: ((call: number, start: () => void) => void) | undefined;
  private listeners: readonly { listener: LockListener; routine: boolean }[] = [];

  /** With `routine: false` the listener is sure to hear of trouble only, and costs healthy calls nothing. */
  subscribe(listener: LockListener, { routine = true } = {}): () => void {
    const entry = { listener, routine };
    this.replace([...this.listeners, entry]);
    return () => this.replace(this.listeners.filter((each) => each !== entry));
  }

  emit(event: LockEvent): void {
    for (const { listener } of this.listeners) {
      try {
        listener(event);
      } catch (error) {
        process.emitWarning(`A lock event listener threw: ${String(error)}`, 'LockListenerWarning');
      }
    }
  }

  private replace(listeners: typeof this.listeners): void {
    this.listeners = listeners;
    this.observed = listeners.some(({ routine }) => routine);
  }
}
