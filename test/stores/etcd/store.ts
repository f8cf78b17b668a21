import { EtcdLockStore } from 'nestjs-distributed-lock/etcd';

export const createStore = ({ port }) => new EtcdLockStore(`http://127.0.0.1:${port}`);
