import { Inject, Optional } from '@nestjs/common';
import { LockUsageError } from '../../lib/errors.js';
import { LOCK_INTERCEPTOR, LOCKED_METHODS } from '../constants.js';
import type { LockInterceptor } from '../lock.interceptor.js';
import type { LockedMethod } from '../locked-method.js';

// An instance reaches its own app's interceptor through an injected property, so two apps in one process
// stay apart, and request-scoped and lazily loaded providers work like any other. Nest injects nothing into
// what `useValue` and `useFactory` give, so each app binds those among its own providers.

const openApps = new Map<LockInterceptor, () => void>();
const closedApps = new WeakSet<LockInterceptor>();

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

/** Lets an app bind its providers when one of them is called before its boot has got that far. */
export function openApp(interceptor: LockInterceptor, bindProviders: () => void): void {
  openApps.set(interceptor, bindProviders);
}

export function closeApp(interceptor: LockInterceptor): void {
  openApps.delete(interceptor);
  closedApps.add(interceptor);
}

/** Binds an instance that has no app, or has outlived it, as a `useValue` that several tests share does. */
export function bind(instance: Bound, interceptor: LockInterceptor): void {
  const current = boundTo(instance);
  if (!current || closedApps.has(current)) instance[LOCK_INTERCEPTOR] = interceptor;
}

export function interceptorOf(instance: unknown, method: Pick<LockedMethod, 'title'>): LockInterceptor {
  return boundTo(instance) ?? bindLate(instance, method.title);
}

function boundTo(instance: unknown): LockInterceptor | undefined {
  const interceptor = (instance as Bound | undefined)?.[LOCK_INTERCEPTOR];
  return interceptor?.brand === LOCK_INTERCEPTOR ? interceptor : undefined;
}

function bindLate(instance: unknown, title: string): LockInterceptor {
  if (instance === undefined) {
    throw new LockUsageError(
      `${title} was called without its instance, so it has no lock service. Pass it on as an arrow function, or bind it.`,
    );
  }
  for (const bindProviders of openApps.values()) bindProviders();
  const interceptor = boundTo(instance);
  if (interceptor) return interceptor;
  throw new LockUsageError(
    `${title} needs a lock, but has no lock service behind it. Import DistributedLockModule.forRoot() in the app, ` +
      'and call the method on an instance that Nest provides: not on one made with new, and not from its own constructor. ' +
      "In a test, use DistributedLockTestingModule or bindLocks(instance), from 'nestjs-distributed-lock/testing'.",
  );
}
