export type { MysqlSource } from './mysql-driver.js';
export { MysqlLockStore, type MysqlLockStoreOptions } from './mysql-lock-store.js';
