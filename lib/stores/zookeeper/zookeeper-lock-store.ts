import { ConsensusConnection } from '../consensus/consensus-connection.js';
import type { LockStore, StoreConnection, StoreContext } from '../store.js';
import {
  readZookeeperSettings,
  type ZookeeperClient,
  type ZookeeperLockStoreOptions,
  type ZookeeperSettings,
} from '../../settings/zookeeper.js';
import { ZookeeperBackend } from './zookeeper-backend.js';

/** Keeps locks in ZooKeeper. It opens sessions of its own, also when given a client. */
export class ZookeeperLockStore implements LockStore {
  // A private name keeps the password out of a logged store.
  readonly #settings: ZookeeperSettings;

  /** @param zookeeper `'a:2181,b:2181/chroot'`, or the app's own client, whose servers and credentials are copied. */
  constructor(zookeeper: string | ZookeeperClient | undefined, options: ZookeeperLockStoreOptions = {}) {
    this.#settings = readZookeeperSettings(zookeeper, options);
  }

  connect(context: StoreContext): StoreConnection {
    return new ConsensusConnection(context, (inbox) => new ZookeeperBackend(this.#settings, context, inbox));
  }
}
