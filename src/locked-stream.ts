import { AsyncResource } from 'node:async_hooks';
import { from, fromEvent, isObservable, merge, mergeMap, Observable, of, takeUntil, takeWhile } from 'rxjs';
import type { Lock } from '../lib/lock.js';

type UnderLock = (body: (lock: Lock) => Promise<void>, signal: AbortSignal) => Promise<void>;

/** Takes the lock on subscribe, and holds it until the source completes, fails or is unsubscribed. */
export function lockedStream(underLock: UnderLock, createSource: () => unknown): Observable<unknown> {
  return new Observable((subscriber) => {
    const unsubscribed = new AbortController();
    // The subscriber is not part of the body, so its own calls must not re-enter the lock.
    const next = AsyncResource.bind((value: unknown) => subscriber.next(value));
    // Ending the body of a lost hold stops the source, and makes the call reject with LockLostError.
    const body = (lock: Lock): Promise<void> =>
      new Promise((resolve, reject) => {
        if (subscriber.closed || !lock.held) return resolve();
        const stop = merge(fromEvent(unsubscribed.signal, 'abort'), fromEvent(lock.signal, 'abort'));
        toStream(createSource())
          .pipe(
            takeUntil(stop),
            takeWhile(() => lock.held),
          )
          .subscribe({ next, error: reject, complete: resolve });
      });
    underLock(body, unsubscribed.signal).then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.error(error),
    );
    return () => unsubscribed.abort();
  });
}

/** An async fallback, or an async decorator below ours, gives its Observable inside a promise. */
export function toStream(result: unknown): Observable<unknown> {
  if (isObservable(result)) return result;
  return from(Promise.resolve(result)).pipe(mergeMap((value) => (isObservable(value) ? value : of(value))));
}
