import { ZookeeperLockStore } from 'nestjs-distributed-lock/zookeeper';

export const createStore = ({ port }) => new ZookeeperLockStore(`127.0.0.1:${port}`);
