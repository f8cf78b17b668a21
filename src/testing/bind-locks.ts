import { LockEngine } from '../../lib/engine/engine.js';
import { MemoryLockStore } from '../../lib/stores/memory/memory-lock-store.js';
import type { LockStore } from '../../lib/stores/store.js';
import { bind } from '../decorators/binding.js';
import { LockInterceptor } from '../lock.interceptor.js';

const interceptors = new WeakMap<LockStore, LockInterceptor>();

/**
 * Gives an instance made with `new` real locks in memory, and returns it. There is nothing to close.
 *
 * @param store Instances that get the same `MemoryLockStore` share their locks, like the providers of one app.
 * Default: a new one.
 * @example
 * const stock = bindLocks(new StockService(repository));
 */
export function bindLocks<T extends object>(instance: T, store: LockStore = new MemoryLockStore()): T {
  const interceptor = interceptors.get(store) ?? new LockInterceptor(new LockEngine({ store }));
  interceptors.set(store, interceptor);
  bind(instance, interceptor);
  return instance;
}
