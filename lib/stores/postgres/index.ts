export type { PostgresSource } from '../../settings/postgres.js';
export { PostgresLockStore, type PostgresLockStoreOptions } from './postgres-lock-store.js';
