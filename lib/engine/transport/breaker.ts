import { toError } from '../../errors.js';
import type { EventBus } from '../../events.js';
import { STORE_TIMEOUT } from '../../stores/protocol.js';
import type { StoreFailure } from '../../stores/store.js';
import { within } from '../../support/countdown.js';
import type { Timers } from '../../support/timers.js';

const PROBE_INTERVAL = 100;

/**
 * The circuit breaker. A failed operation only starts the probing: the store is down once nothing at all has
 * worked for a store timeout, so one bad key or one dead shard does not stop the calls that can succeed.
 */
export class Breaker {
  /** Why the store is down. While it is set, new calls fail at once. */
  outage: StoreFailure | undefined;
  private failingSince: number | undefined;
  /** When the store last gave an answer. A failure that began earlier counts only from then. */
  private workedAt = -Infinity;
  private probing = false;

  constructor(
    private readonly ping: () => Promise<void>,
    private readonly timers: Timers,
    private readonly events: EventBus,
  ) {}

  /** A store that cannot grant may still take releases, so only a grant or a ping ends an outage. */
  answered(canGrant: boolean): void {
    this.workedAt = this.timers.now();
    const { failingSince, outage } = this;
    if (failingSince === undefined || (outage && !canGrant)) return;
    this.failingSince = this.outage = undefined;
    if (outage) this.events.emit({ type: 'store-up', downFor: this.timers.now() - failingSince });
  }

  failed(since: number): void {
    this.failingSince ??= Math.max(since, this.workedAt);
    if (!this.probing) this.probeSoon();
  }

  /** Pings the store, and gives the reason if it cannot serve locks. */
  async check(): Promise<StoreFailure | undefined> {
    const startedAt = this.timers.now();
    const outcome = await within(this.timers, STORE_TIMEOUT, this.ping()).catch(toError);
    const failure: StoreFailure | void = outcome === 'late' ? noAnswer() : outcome;
    if (!failure) return void this.answered(true);

    this.failed(startedAt);
    if (failure.permanent || this.timers.now() - (this.failingSince as number) >= STORE_TIMEOUT) {
      const wasUp = this.outage === undefined;
      this.outage = failure;
      if (wasUp) this.events.emit({ type: 'store-down', error: failure });
    }
    return failure;
  }

  private probeSoon(): void {
    this.probing = true;
    this.timers.setTimer(PROBE_INTERVAL, () => {
      void this.check().then(() => {
        this.probing = false;
        if (this.failingSince !== undefined) this.probeSoon();
      });
    });
  }
}

export function noAnswer(): Error {
  return new Error(`it did not answer within ${STORE_TIMEOUT} ms`);
}
