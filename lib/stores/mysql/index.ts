export type { MysqlSource } from '../../settings/mysql.js';
export { MysqlLockStore, type MysqlLockStoreOptions } from './mysql-lock-store.js';
