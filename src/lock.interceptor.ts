import { Inject, Injectable } from '@nestjs/common';
import { catchError, EMPTY, isObservable, type Observable } from 'rxjs';
import type { LockEngine } from '../lib/engine/engine.js';
import { LockBusyError, LockDuplicateError, LockUnavailableError, LockUsageError } from '../lib/errors.js';
import { modeOf, type Terms } from '../lib/terms.js';
import { LOCK_ENGINE, LOCK_INTERCEPTOR } from './constants.js';
import type { LockedMethod } from './locked-method.js';
import { lockedStream, toStream } from './locked-stream.js';

/**
 * Puts a decorated method's call under its lock. The decorator's wrapper applies it, since Nest's own
 * interceptors never see a call from one service to another.
 */
@Injectable()
export class LockInterceptor {
  /** Tells the real interceptor from the stand-in that `useMocker` injects. */
  readonly brand = LOCK_INTERCEPTOR;
  private readonly resolved = new WeakMap<LockedMethod, Terms>();

  constructor(@Inject(LOCK_ENGINE) private readonly engine: LockEngine) {}

  /** For a method that returns a promise. */
  intercept(method: LockedMethod, instance: unknown, args: unknown[]): Promise<unknown> {
    let started = false;
    const body = (): unknown => {
      started = true;
      return expectPromise(method, method.inner.apply(instance, args));
    };
    const key = method.resolveKey(instance, args);
    const terms = this.termsOfCall(method, instance, args);
    const call =
      method.remember === undefined
        ? this.engine.withTerms(key, body, terms)
        : this.engine.runOnceWithTerms(key, body, terms, method.remember);
    if (method.onBusy === 'throw' && method.onUnavailable === 'throw' && method.remember === undefined)
      return call;
    return call.catch((error: unknown) => {
      // An error from the body is the body's own, even if it is about another lock.
      if (started) throw error;
      return this.fallBack(method, instance, args, error);
    });
  }

  /** For a method that is declared to return an Observable. */
  interceptStream(method: LockedMethod, instance: unknown, args: unknown[]): Observable<unknown> {
    const key = method.resolveKey(instance, args);
    const terms = this.termsOfCall(method, instance, args);
    let started = false;
    return lockedStream(
      (body, signal) => this.engine.withTerms(key, body, terms, signal),
      () => {
        started = true;
        return method.inner.apply(instance, args);
      },
    ).pipe(
      catchError((error: unknown) => {
        if (started) throw error;
        const result = this.fallBack(method, instance, args, error);
        return result === undefined ? EMPTY : toStream(result);
      }),
    );
  }

  /** Throws if the store cannot give the method's lock. */
  termsOf(method: LockedMethod): Terms {
    let terms = this.resolved.get(method);
    if (!terms) {
      terms = naming(method.title, () => this.engine.terms(method.options, method.title));
      this.resolved.set(method, terms);
    }
    return terms;
  }

  private termsOfCall(method: LockedMethod, instance: unknown, args: unknown[]): Terms {
    if (!method.permitsOf) return this.termsOf(method);
    // Left undefined, it would silently mean an exclusive lock.
    const permits = (method.permitsOf.apply(instance, args) ?? NaN) as number;
    return naming(method.title, () => this.engine.terms({ ...method.options, permits }, method.title));
  }

  private fallBack(method: LockedMethod, instance: unknown, args: unknown[], error: unknown): unknown {
    const action = actionFor(method, error);
    if (action === 'throw') throw error;
    if (action === 'skip') return undefined;
    if (action !== 'run') return action.apply(instance, args);
    const { name, permits } = this.termsOf(method);
    const cause = error as LockUnavailableError;
    this.engine.events.emit({
      type: 'ran-unlocked',
      error: cause,
      keys: cause.keys,
      name,
      mode: modeOf(permits),
    });
    return method.inner.apply(instance, args);
  }
}

function actionFor(method: LockedMethod, error: unknown): LockedMethod['onUnavailable'] {
  if (error instanceof LockBusyError) return method.onBusy;
  if (error instanceof LockDuplicateError) return method.onDuplicate ?? 'throw';
  // While the store works, others may hold the lock. So shutdown, overload and a refused key are no outage.
  return error instanceof LockUnavailableError && error.reason === 'store' ? method.onUnavailable : 'throw';
}

/** Adds the method to the message of a usage error. */
export function naming<T>(title: string, check: () => T): T {
  try {
    return check();
  } catch (error) {
    throw error instanceof LockUsageError ? new LockUsageError(`${title}: ${error.message}`) : error;
  }
}

function expectPromise({ title }: LockedMethod, result: unknown): unknown {
  if (typeof (result as PromiseLike<unknown> | null | undefined)?.then === 'function') return result;
  throw new LockUsageError(
    isObservable(result)
      ? `${title} returned an Observable, which its signature does not show. Declare the return type as Observable, ` +
          'imported as a value and with emitDecoratorMetadata on, so that the lock is taken on subscribe.'
      : `${title} did not return a promise. Taking a lock is asynchronous, so make the method async.`,
  );
}
