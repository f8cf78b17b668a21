import { ConsensusConnection } from '../consensus/consensus-connection.js';
import type { LockStore, StoreConnection, StoreContext } from '../store.js';
import { EtcdBackend } from './etcd-backend.js';
import { Gateway } from './gateway.js';
import { type EtcdLockStoreOptions, type EtcdSettings, readEtcdSettings } from '../../settings/etcd.js';

/** Keeps locks in etcd 3.4 or later, through its JSON gateway. It needs no client library. */
export class EtcdLockStore implements LockStore {
  // A private name keeps the password out of a logged store.
  readonly #settings: EtcdSettings;

  /** @param endpoints The members of one cluster, as `'https://user:password@a:2379,https://b:2379'` or a list. */
  constructor(endpoints: string | readonly string[] | undefined, options: EtcdLockStoreOptions = {}) {
    this.#settings = readEtcdSettings(endpoints, options);
  }

  connect(context: StoreContext): StoreConnection {
    return new ConsensusConnection(
      context,
      (inbox) => new EtcdBackend(new Gateway(this.#settings), context, inbox),
    );
  }
}
