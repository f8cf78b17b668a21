import { PostgresLockStore } from 'nestjs-distributed-lock/postgres';

export const createStore = ({ source, ...options }) => new PostgresLockStore(source, options);
