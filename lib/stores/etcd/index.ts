export { EtcdLockStore } from './etcd-lock-store.js';
export type { EtcdLockStoreOptions } from '../../settings/etcd.js';
