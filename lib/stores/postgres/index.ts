export type { PostgresSource } from './postgres-driver.js';
export { PostgresLockStore, type PostgresLockStoreOptions } from './postgres-lock-store.js';
