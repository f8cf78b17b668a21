import { toError } from '../errors.js';
import type { EventBus } from '../events.js';
import { STORE_TIMEOUT } from '../stores/protocol.js';
import type { StoreFailure } from '../stores/store.js';
import { now, type Schedule } from './schedule.js';

const PROBE_INTERVAL = 100;

/**
 * The circuit breaker. A failed operation only starts the probing: the store is down once nothing at all has
 * worked for a store timeout, so one bad key or one dead shard does not stop the calls that can succeed.
 */
export class Health {
  /** Why the store is down. While it is set, new calls fail at once. */
  outage: StoreFailure | undefined;
  private failingSince: number | undefined;
  private probing = false;

  constructor(
    private readonly ping: () => Promise<void>,
    private readonly schedule: Schedule,
    private readonly events: EventBus,
  ) {}

  get failing(): boolean {
    return this.failingSince !== undefined;
  }

  answered(): void {
    if (this.failingSince === undefined) return;
    const downFor = now() - this.failingSince;
    const wasDown = this.outage !== undefined;
    this.failingSince = this.outage = undefined;
    if (wasDown) this.events.emit({ type: 'store-up', downFor });
  }

  failed(since: number): void {
    this.failingSince ??= since;
    if (!this.probing) void this.probe();
  }

  /** Pings the store, and gives the reason if it cannot serve locks. */
  async check(): Promise<StoreFailure | undefined> {
    const startedAt = now();
    const failure = await new Promise<StoreFailure | undefined>((resolve) => {
      const timeout = this.schedule.after(STORE_TIMEOUT, () => {
        resolve(new Error(`it did not answer within ${STORE_TIMEOUT} ms`));
      });
      void this.ping()
        .then(
          () => resolve(undefined),
          (error) => resolve(toError(error)),
        )
        .finally(() => this.schedule.clear(timeout));
    });
    if (!failure) this.answered();
    else {
      this.failed(startedAt);
      this.judge(failure);
    }
    return failure;
  }

  private judge(failure: StoreFailure): void {
    if (!failure.permanent && now() - (this.failingSince as number) < STORE_TIMEOUT) return;
    const wasUp = this.outage === undefined;
    this.outage = failure;
    if (wasUp) this.events.emit({ type: 'store-down', error: failure });
  }

  private async probe(): Promise<void> {
    this.probing = true;
    while (this.failing) {
      await new Promise<void>((resolve) => this.schedule.after(PROBE_INTERVAL, resolve));
      if (this.failing) await this.check();
    }
    this.probing = false;
  }
}
