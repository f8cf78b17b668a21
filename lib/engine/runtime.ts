import { AsyncResource } from 'node:async_hooks';
import { randomBytes } from 'node:crypto';
import { EventBus } from '../events.js';
import { type LockStore, type StoreConnection, StoreError, type StoreListener } from '../stores/store.js';
import { Dispatcher } from './dispatcher.js';
import { Health } from './health.js';
import { Lane } from './lane.js';
import { Schedule } from './schedule.js';
import { Counter } from '../support/counter.js';

/** What the parts of one engine share: its connection, its clockwork, and a lane for each key in use. */
export class Runtime implements StoreListener {
  readonly events = new EventBus();
  /** An async context that belongs to no caller. */
  readonly scope = new AsyncResource('DistributedLock');
  readonly schedule = new Schedule(this.scope);
  readonly health = new Health(async () => this.connection().ping(), this.schedule, this.events);
  readonly dispatcher = new Dispatcher(() => this.connection(), this.schedule, this.health, this.scope);
  lanes = new Map<string, Lane>();
  /** Grants and places in queues that the store has yet to take back. */
  readonly handbacks = new Counter();
  /** The largest token seen so far, for any key. */
  highestToken = 0;
  closed = false;

  private readonly client = randomBytes(9).toString('base64url');
  private sequence = 0;
  private dropped = 0;
  private opened: StoreConnection | undefined;

  constructor(
    private readonly store: LockStore,
    private readonly prefix: string,
  ) {}

  /** Opened on first use, so that an app that fails to boot leaves no socket behind. */
  connection(): StoreConnection {
    if (this.closed) throw new StoreError('the app has closed', { untouched: true, permanent: true });
    const { prefix, client } = this;
    return (this.opened ??= this.scope.runInAsyncScope(() =>
      this.store.connect({ prefix, client, listener: this }),
    ));
  }

  nextId(): string {
    return `${this.client}.${++this.sequence}`;
  }

  lane(key: string): Lane {
    let lane = this.lanes.get(key);
    if (!lane) this.lanes.set(key, (lane = new Lane(this, key)));
    return lane;
  }

  drop(lane: Lane): void {
    this.lanes.delete(lane.key);
    // V8 chains each table that a Map outgrows to the next. Once one is in the old generation, every lane that
    // passes through the Map survives until a full collection. A new Map breaks the chain.
    if (++this.dropped < 1000 + 4 * this.lanes.size) return;
    this.dropped = 0;
    this.lanes = new Map(this.lanes);
  }

  wake(key: string, id?: string): void {
    const lane = this.lanes.get(key);
    if (id === undefined) lane?.nudge();
    else lane?.wake(id);
  }

  granted(key: string, id: string): void {
    this.wake(key, id);
  }

  revoked(key: string): void {
    for (const grant of this.lanes.get(key)?.grants.toArray() ?? []) grant.recheck();
  }

  resumed(): void {
    for (const lane of this.lanes.values()) lane.nudge();
  }

  reset(): void {
    for (const lane of this.lanes.values())
      for (const grant of lane.grants.toArray()) grant.watchdog.restore();
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.opened?.close();
    this.dispatcher.abandon();
    this.schedule.stop();
  }
}
