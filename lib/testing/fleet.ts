import { randomBytes } from 'node:crypto';
import type { EngineOptions } from '../engine-options.js';
import { LockEngine } from '../engine/engine.js';
import type { Lock } from '../lock.js';
import type { LockStore } from '../stores/store.js';
import { FaultyStore } from './faulty-store.js';
import { until } from './wait.js';

/** An engine that stands for one process, with the wire to its store. */
export type Replica = LockEngine & { wire: FaultyStore };

/** The replicas of one test, under a prefix that no other test uses. */
export class Fleet {
  readonly prefix = `test-${randomBytes(6).toString('hex')}:`;
  private readonly replicas: Replica[] = [];
  private observer: Promise<Replica> | undefined;

  constructor(readonly store: LockStore) {}

  async replica(options: Omit<EngineOptions, 'redis' | 'store'> = {}): Promise<Replica> {
    const wire = new FaultyStore(this.store);
    const engine = new LockEngine({ prefix: this.prefix, shutdownTimeout: 0, ...options, store: wire });
    const replica = Object.assign(engine, { wire });
    this.replicas.push(replica);
    await replica.ping();
    return replica;
  }

  trio(options?: Parameters<Fleet['replica']>[0]): Promise<[Replica, Replica, Replica]> {
    return Promise.all([this.replica(options), this.replica(options), this.replica(options)]);
  }

  /** Waits until the store knows of `count` calls that wait for `key`. */
  async waiting(key: string, count: number): Promise<void> {
    const { registry } = await (this.observer ??= this.replica());
    await until(async () => (await registry.inspect(key))?.waiting === count, 30_000);
  }

  /** Waits until nobody holds `key`: for much less than a default lease, so an orphaned hold is noticed. */
  async free(key: string): Promise<void> {
    const { registry } = await (this.observer ??= this.replica());
    await until(async () => (await registry.inspect(key)) === null, 5000);
  }

  async close(): Promise<void> {
    await Promise.all(this.replicas.map((replica) => replica.close()));
  }
}

/** Counts who is inside a section, and remembers the most there ever were. */
export class Room {
  inside = 0;
  most = 0;

  async visit<T>(work: () => Promise<T>): Promise<T> {
    this.most = Math.max(this.most, ++this.inside);
    try {
      return await work();
    } finally {
      this.inside--;
    }
  }
}

/** Resolves when the lock's signal aborts. */
export function aborted({ signal }: Lock): Promise<unknown> {
  return until(() => signal.aborted);
}

/** Runs `task` `count` times at once. */
export function times<T>(count: number, task: (index: number) => Promise<T>): Promise<T[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => task(index)));
}
