import type { EventBus } from '../../events.js';
import type { Timers } from '../../support/timers.js';
import type { Transport } from '../transport/transport.js';

/** What all keys of an engine share. */
export interface KeyServices {
  readonly timers: Timers;
  readonly transport: Transport;
  readonly events: EventBus;
  /** The largest token seen so far, for any key. */
  highestToken: number;
  nextId(): string;
}
