import { Inject, Optional } from '@nestjs/common';
import { LockUsageError } from '../../lib/errors.js';
import { LOCK_INTERCEPTOR, LOCKED_METHODS } from '../constants.js';
import type { LockInterceptor } from '../lock.interceptor.js';
import type { LockedMethod } from '../locked-method.js';

// An instance reaches its own app's interceptor through an injected property. Nothing is static, so two apps
// in one process stay apart, and request-scoped and lazily loaded providers work like any other.

interface Bound {
  [LOCK_INTERCEPTOR]?: LockInterceptor;
}

/** Records a locked method, and has Nest inject the interceptor into instances of its class. */
export function register(prototype: object, method: LockedMethod): void {
  const inherited = lockedMethodsOf(prototype);
  Reflect.defineMetadata(LOCKED_METHODS, [...inherited, method], prototype);
  if (inherited.length > 0) return;
  Inject(LOCK_INTERCEPTOR)(prototype, LOCK_INTERCEPTOR);
  Optional()(prototype, LOCK_INTERCEPTOR);
}

export function lockedMethodsOf(target: object): LockedMethod[] {
  return (Reflect.getMetadata(LOCKED_METHODS, target) as LockedMethod[] | undefined) ?? [];
}

export function bind(instance: Bound, interceptor: LockInterceptor): void {
  if (instance[LOCK_INTERCEPTOR]?.brand !== LOCK_INTERCEPTOR) instance[LOCK_INTERCEPTOR] = interceptor;
}

export function interceptorOf(instance: unknown, { title }: LockedMethod): LockInterceptor {
  const interceptor = (instance as Bound | undefined)?.[LOCK_INTERCEPTOR];
  if (interceptor?.brand === LOCK_INTERCEPTOR) return interceptor;
  throw new LockUsageError(
    `${title} needs a lock, but has no lock service behind it. Import DistributedLockModule.forRoot() in the app, ` +
      "or DistributedLockTestingModule from 'nestjs-distributed-lock/testing' in a test, " +
      'and call the method on an instance that Nest created, not one made with new.',
  );
}
