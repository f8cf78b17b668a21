import { AsyncResource } from 'node:async_hooks';
import { from, Observable, type ObservableInput } from 'rxjs';
import type { Lock } from '../lib/lock.js';

type UnderLock = (body: (lock: Lock) => Promise<void>, signal: AbortSignal) => Promise<void>;

/** Takes the lock on subscribe, and holds it until the source completes, fails or is unsubscribed. */
export function lockedStream<T>(underLock: UnderLock, createSource: () => ObservableInput<T>): Observable<T> {
  return new Observable((subscriber) => {
    const unsubscribed = new AbortController();
    // The subscriber is not part of the body, so its own calls must not re-enter the lock.
    const next = AsyncResource.bind((value: T) => subscriber.next(value));
    const body = (lock: Lock): Promise<void> =>
      new Promise((resolve, reject) => {
        if (subscriber.closed) return resolve();
        const subscription = from(createSource()).subscribe({
          // Ending the body makes the call reject with LockLostError.
          next: (value) => (lock.held ? next(value) : resolve()),
          error: reject,
          complete: resolve,
        });
        subscriber.add(subscription);
        subscriber.add(() => resolve());
      });
    underLock(body, unsubscribed.signal).then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.error(error),
    );
    return () => unsubscribed.abort();
  });
}
