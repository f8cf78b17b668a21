import type { EventBus } from '../../events.js';
import type { LockStore, StoreListener } from '../../stores/store.js';
import type { Timers } from '../../support/timers.js';
import { Transport } from '../transport/transport.js';
import type { Grant } from './grant.js';
import { KeyState } from './key-state.js';
import type { KeyServices } from './services.js';

/** The state of each key that is in use. It passes the store's hints on to them. */
export class KeyTable implements KeyServices, StoreListener {
  readonly transport: Transport;
  highestToken = 0;
  private states = new Map<string, KeyState>();
  private readonly client: string;
  private sequence = 0;
  private forgotten = 0;

  constructor(
    store: LockStore,
    prefix: string,
    readonly timers: Timers,
    readonly events: EventBus,
  ) {
    const client = (this.client = timers.clock.uniqueId());
    this.transport = new Transport(() => store.connect({ prefix, client, listener: this }), timers, events);
  }

  nextId(): string {
    return `${this.client}.${++this.sequence}`;
  }

  /** The caller must join the state at once, since it is forgotten only when its last call leaves. */
  open(key: string): KeyState {
    let state = this.states.get(key);
    if (!state) this.states.set(key, (state = new KeyState(this, key)));
    return state;
  }

  forget(key: string): void {
    this.states.delete(key);
    // V8 chains each table that a Map outgrows to the next. Once one is in the old generation, every state that
    // passes through the Map survives until a full collection. A new Map breaks the chain.
    if (++this.forgotten < 1000 + 4 * this.states.size) return;
    this.forgotten = 0;
    this.states = new Map(this.states);
  }

  isGranted(key: string): boolean {
    return this.states.get(key)?.grants.first !== undefined;
  }

  allStates(): KeyState[] {
    return [...this.states.values()];
  }

  allGrants(): Grant[] {
    return this.allStates().flatMap(({ grants }) => grants.toArray());
  }

  wake(key: string, id?: string): void {
    this.states.get(key)?.wake(id);
  }

  granted(key: string, id: string, token: number, askedAt: number): void {
    this.states.get(key)?.granted(id, token, askedAt);
  }

  revoked(key: string): void {
    for (const grant of this.states.get(key)?.grants.toArray() ?? []) grant.recheck();
  }

  resumed(): void {
    for (const state of this.allStates()) state.wake();
  }

  reset(): void {
    for (const grant of this.allGrants()) grant.lease.restore();
  }
}
