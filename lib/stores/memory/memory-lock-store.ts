import { type Clock, now } from '../../support/clock.js';
import { applyToDocument, type StoredDocument } from '../document/document.js';
import type { Advance, LockOperation, Reply } from '../operations.js';
import { clientOf } from '../protocol.js';
import { deliverHint } from '../rules/hint.js';
import { LockState } from '../rules/lock-state.js';
import { transition } from '../rules/transition.js';
import type { LockStore, StoreConnection, StoreContext, StoreListener } from '../store.js';
import { GlobalClock } from './global-clock.js';

const SWEEP_INTERVAL = 1000;

/**
 * Keeps locks in this process, for tests and for apps that never run twice. It really excludes, also between
 * several apps that are given the same instance. It follows the fake timers of jest and vitest.
 */
export class MemoryLockStore implements LockStore {
  readonly clock: Clock = new GlobalClock();
  private readonly spaces = new Map<string, Space>();

  connect({ prefix, client, listener }: StoreContext): StoreConnection {
    const space = this.spaces.get(prefix) ?? new Space(this.clock);
    this.spaces.set(prefix, space);
    space.listeners.set(client, listener);
    return {
      deliversHints: true,
      execute(operations, answer) {
        space.sweepIfDue();
        const replies = operations.map((each) =>
          each.type === 'advance' ? space.advance(each) : space.apply(each),
        );
        // Like a real store, it never answers inside the call that asked.
        void Promise.resolve().then(() => replies.forEach((reply, index) => answer(index, reply)));
      },
      ping: () => Promise.resolve(),
      async *scan(kind, keyPrefix) {
        const keys = [...(kind === 'lock' ? space.locks : space.records).keys()];
        yield await Promise.resolve(keys.filter((key) => key.startsWith(keyPrefix)));
      },
      close() {
        space.listeners.delete(client);
        return Promise.resolve();
      },
    };
  }
}

/** Everything under one prefix. */
class Space {
  readonly locks = new Map<string, LockState>();
  readonly records = new Map<string, StoredDocument>();
  readonly listeners = new Map<string, StoreListener>();
  private readonly epoch: number;
  /** In real time, so that a test can move its fake time by years. */
  private nextSweep = 0;

  constructor(private readonly clock: Clock) {
    this.epoch = clock.wallTime() - clock.now();
  }

  apply(operation: LockOperation): Reply {
    const { key } = operation;
    const time = this.steadyMicros();
    const state = this.locks.get(key) ?? new LockState();
    const { reply, hints } = transition(state, operation, time);
    if (state.isBlank(time)) this.locks.delete(key);
    else this.locks.set(key, state);
    for (const hint of hints) {
      const listener = this.listeners.get(clientOf(hint.id));
      if (listener) void Promise.resolve().then(() => deliverHint(listener, key, hint, true));
    }
    return reply;
  }

  /** Records hold ticks, so they follow the wall clock. */
  advance(operation: Advance): Reply {
    const { key } = operation;
    const stored = this.records.get(key)?.text;
    const { replies, document } = applyToDocument(
      'record',
      stored,
      [operation],
      this.clock.wallTime() * 1000,
    );
    if (document) this.records.set(key, document);
    return replies[0] as Reply;
  }

  /** Done by requests, because a timer would outlive the tests of an app that never closes its store. */
  sweepIfDue(): void {
    if (now() < this.nextSweep) return;
    this.nextSweep = now() + SWEEP_INTERVAL;
    const time = this.steadyMicros() / 1000;
    for (const [key, state] of this.locks) if (state.expiresAt() + 1 < time) this.locks.delete(key);
    for (const [key, { expiresAt }] of this.records)
      if (expiresAt < this.clock.wallTime()) this.records.delete(key);
  }

  /** Leases follow a clock that cannot be set, like their holders' deadlines. */
  private steadyMicros(): number {
    return Math.floor((this.epoch + this.clock.now()) * 1000);
  }
}
