import { createRequire } from 'node:module';
import { join } from 'node:path';
import type * as Core from 'nestjs-distributed-lock/core';
import { rewriting } from '../support/rewriting-store.js';

/** How a worker reaches its store. It survives JSON. */
export interface StoreSettings {
  store: 'redis' | 'redlock' | 'postgres' | 'etcd';
  source: unknown;
  /** The folder of the released version, if the worker runs that. */
  released?: string;
  /** A safeguard to take out. */
  without?: string;
}

// A worker loads only what it uses, since the source is compiled anew at each start.
const load = createRequire(__filename);

export const loadCore = (released?: string): typeof Core =>
  load(released ? join(released, 'dist/cjs/lib') : 'nestjs-distributed-lock/core');

export function createStore({ store: kind, source, released, without }: StoreSettings): Core.LockStore {
  if (kind === 'postgres') return new (load('nestjs-distributed-lock/postgres').PostgresLockStore)(source);
  if (kind === 'etcd') return new (load('nestjs-distributed-lock/etcd').EtcdLockStore)(source);
  const { RedisLockStore, RedlockStore } = loadCore(released);
  if (kind === 'redlock') return new RedlockStore(source as never);
  const store = new RedisLockStore(source, without === 'wait' ? { replicas: 0 } : undefined);
  if (without !== 'renewal') return store;
  return rewriting(
    store,
    (operation) => (operation.type === 'renew' ? { ...operation, lease: 0 } : operation),
    (operation, outcome) => (operation.type === 'renew' ? operation.token : outcome),
  );
}
