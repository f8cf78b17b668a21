export type { ZookeeperClient, ZookeeperLockStoreOptions } from '../../settings/zookeeper.js';
export { ZookeeperLockStore } from './zookeeper-lock-store.js';
