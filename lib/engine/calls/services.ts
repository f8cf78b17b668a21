import type { AsyncLocalStorage } from 'node:async_hooks';
import type { EventBus } from '../../events.js';
import type { LockStore } from '../../stores/store.js';
import type { Counter } from '../../support/counter.js';
import type { Timers } from '../../support/timers.js';
import type { KeyTable } from '../keys/key-table.js';
import type { Frame } from './frame.js';

/** What all calls of an engine share. */
export interface CallServices {
  readonly timers: Timers;
  readonly events: EventBus;
  readonly keys: KeyTable;
  readonly store: LockStore;
  readonly frames: AsyncLocalStorage<Frame | undefined>;
  /** Calls that wait or hold. */
  readonly activeCalls: Counter;
  readonly longHold: number;
  waitingCalls: number;
  /** Who may still take a lock. During shutdown holders may for a while, as they may need other locks to finish. */
  openTo: 'all' | 'holders' | 'nobody';
}
