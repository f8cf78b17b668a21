import { Observable, type Observer, type Operator, Subscriber, type Subscription } from 'rxjs';
import type { LockEngine } from '../lib/engine/engine.js';
import { contained, type LockEvent } from '../lib/events.js';

/** The events of an engine, as a stream whose subscribers can harm neither a lock nor the process. */
export function eventStream(engine: LockEngine): Observable<LockEvent> {
  return new ContainedObservable<LockEvent>((subscriber) =>
    engine.events.subscribe(
      // Or a subscriber that takes a lock would re-enter the holds of whichever call caused the event.
      (event) => engine.detached(() => subscriber.next(event)),
      { onClose: () => subscriber.complete() },
    ),
  );
}

/** rxjs rethrows from a timer what a subscriber throws or leaves unhandled, which would end the process. */
class ContainedObservable<T> extends Observable<T> {
  /** Operators build their result with this, so what is piped from the stream stays contained. */
  override lift<R>(operator?: Operator<T, R>): Observable<R> {
    return Object.assign(new ContainedObservable<R>(), { source: this, operator });
  }

  override subscribe(
    next?: Partial<Observer<T>> | ((value: T) => void) | null,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    // An operator's own subscriber, which passes failures down the pipe.
    if (next instanceof Subscriber) return super.subscribe(next);
    const observer = typeof next === 'object' && next ? next : { next, error, complete };
    return super.subscribe({
      next: contained((value) => observer.next?.(value)),
      error: contained((failure) => {
        if (!observer.error) throw failure;
        return observer.error(failure);
      }),
      complete: contained<void>(() => observer.complete?.()),
    });
  }
}
