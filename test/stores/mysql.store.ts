import { MysqlLockStore } from 'nestjs-distributed-lock/mysql';

export const createStore = ({ source, ...options }) => new MysqlLockStore(source, options);
