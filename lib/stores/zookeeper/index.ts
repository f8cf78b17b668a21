export type { ZookeeperClient, ZookeeperLockStoreOptions } from './settings.js';
export { ZookeeperLockStore } from './zookeeper-lock-store.js';
