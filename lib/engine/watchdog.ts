import type { LossReason } from '../errors.js';
import type { StoreFailure } from '../stores/store.js';
import { RENEWAL_WEIGHT } from './dispatcher.js';
import type { Grant } from './grant.js';
import { type Alarm, now } from './schedule.js';

/** The time until which a grant asked for at `sentAt` is surely still ours, allowing for drift and late timers. */
export function localDeadline(sentAt: number, lease: number): number {
  return sentAt + lease - (1 + lease / 100 + Math.min(lease / 10, 50));
}

/** Renews one grant, and declares it lost before the store would drop it. */
export class Watchdog implements Alarm {
  dueAt = 0;
  slot = -1;
  deadline: number;
  /** The end of `maxHold`. No renewal reaches past it. */
  cap = Infinity;
  /** The store may have lost the grant, and has yet to answer a request to put it back. */
  restoring = false;
  /** The grant is renewed even if lost, to keep others out of work that is still running. */
  private guarding = false;
  private renewAt = 0;

  constructor(
    private readonly grant: Grant,
    readonly lease: number,
    sentAt: number,
  ) {
    this.deadline = localDeadline(sentAt, lease);
    this.planRenewal(sentAt);
  }

  /** Why the grant is lost once the deadline has passed. */
  get endReason(): LossReason {
    return this.deadline >= localDeadline(this.cap - this.lease, this.lease) - this.lease / 3
      ? 'max-hold'
      : 'expired';
  }

  /** The store may have lost its data. A grant that was taken away or has had its time stays gone. */
  restore(): void {
    const { loss } = this.grant;
    if (loss && loss !== 'expired' && !this.guarding) return;
    this.guarding = this.restoring = true;
    this.renew();
  }

  standDown(): void {
    this.guarding = false;
    this.setAlarm();
  }

  retrySoon(): void {
    this.renewAt = Math.min(this.renewAt, now() + Math.min(this.lease / 10, 250));
    this.setAlarm();
  }

  renew(done?: (failure: StoreFailure | undefined) => void): void {
    const { grant, restoring } = this;
    const sentAt = now();
    const lease = Math.max(0, Math.min(this.lease, Math.floor(this.cap - sentAt)));
    this.planRenewal(sentAt);
    const answered = (failure: StoreFailure | undefined): void => {
      if (restoring && !failure) this.restoring = false;
      if (!grant.released && !grant.lossAt(now())) {
        if (!failure) this.extend(sentAt, lease);
        this.report(failure);
      }
      done?.(failure);
    };
    grant.check(lease, restoring, answered, RENEWAL_WEIGHT);
  }

  ring(time: number): void {
    if ((!this.grant.lossAt(time) || this.guarding) && time >= this.renewAt && !this.grant.released)
      this.renew();
    else this.setAlarm();
  }

  setAlarm(): void {
    const { loss, released, runtime } = this.grant;
    if (released || (loss && !this.guarding)) runtime.schedule.clear(this);
    else runtime.schedule.set(this, loss ? this.renewAt : Math.min(this.renewAt, this.deadline));
  }

  private extend(sentAt: number, lease: number): void {
    this.guarding = this.restoring;
    this.deadline = Math.max(this.deadline, localDeadline(sentAt, lease));
    this.setAlarm();
  }

  /** A third of the lease on, rounded down to a grid so that grants of about the same age renew in one batch. */
  private planRenewal(from: number): void {
    const grid = this.lease / 30;
    this.renewAt = Math.floor((from + this.lease / 3) / grid) * grid;
    this.setAlarm();
  }

  private report(error: StoreFailure | undefined): void {
    const { runtime, key, terms } = this.grant;
    if (error) runtime.events.emit({ type: 'renewal-failed', error, key, name: terms.name });
    else if (runtime.events.observed) runtime.events.emit({ type: 'renewed', key, name: terms.name });
  }
}
