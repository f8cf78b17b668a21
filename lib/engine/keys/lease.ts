import type { LossReason } from '../../errors.js';
import type { StoreFailure } from '../../stores/store.js';
import type { Timers } from '../../support/timers.js';
import type { Terms } from '../../terms.js';
import type { Loss } from './confirmations.js';

/** The time until which a grant asked for at `sentAt` is surely still ours, allowing for drift and late timers. */
export function localDeadline(sentAt: number, length: number): number {
  return sentAt + length - (1 + length / 100 + Math.min(length / 10, 50));
}

export type Checked = (failure: StoreFailure | undefined) => void;

export interface LeaseHolder {
  readonly loss: Loss | undefined;
  /** Sends a renewal for `length`. If the store no longer has the grant, `loss` is set before `done` is called. */
  check(length: number, restore: boolean, done: Checked): void;
  /** Whether the answer to a renewal may still move the deadline. */
  takesRenewal(): boolean;
  renewalEnded(failure: StoreFailure | undefined): void;
  /** `renewAt` has changed. */
  setAlarm(): void;
}

/** Until when one grant is surely ours, and the renewals that move that time on. */
export class Lease {
  readonly length: number;
  deadline: number;
  /** The end of `maxHold`. No renewal reaches past it. */
  cap = Infinity;
  /** Why the grant is lost once the deadline has passed. */
  endReason: LossReason;
  /** Renewals that can put the grant back, and that may still reach the store. */
  restoresInDoubt = 0;
  /**
   * `restore`: the store may have lost its data, so renewals ask it to put the grant back. `guard`: it had lost it.
   * In both, renewals go on even if the grant is lost, to keep others out of work that is still running.
   */
  private mode: 'normal' | 'restore' | 'guard' = 'normal';
  private plannedAt = 0;

  /** The store gave `granted` milliseconds, counted from no earlier than `sentAt`. */
  constructor(
    private readonly holder: LeaseHolder,
    private readonly timers: Timers,
    { lease, maxHold }: Terms,
    sentAt: number,
    granted: number,
  ) {
    this.length = lease;
    this.deadline = localDeadline(sentAt, granted);
    this.endReason = granted < maxHold ? 'expired' : 'max-hold';
    this.plan(sentAt);
  }

  get renewAt(): number {
    return this.holder.loss && this.mode === 'normal' ? Infinity : this.plannedAt;
  }

  renew(done?: Checked): void {
    const { holder } = this;
    const sentAt = this.timers.now();
    const length = Math.max(0, Math.min(this.length, Math.floor(this.cap - sentAt)));
    const restore = this.mode === 'restore';
    if (restore) this.restoresInDoubt++;
    this.plan(sentAt);
    holder.setAlarm();
    holder.check(length, restore, (failure) => {
      if (restore && (!failure || failure.untouched)) this.restoresInDoubt--;
      if (restore && !failure && this.mode === 'restore') this.mode = holder.loss ? 'guard' : 'normal';
      if (holder.takesRenewal() && !failure) {
        this.deadline = Math.max(this.deadline, localDeadline(sentAt, length));
        if (length < this.length) this.endReason = 'max-hold';
      }
      holder.renewalEnded(failure);
      done?.(failure);
    });
  }

  retrySoon(): void {
    this.plannedAt = Math.min(this.plannedAt, this.timers.now() + Math.min(this.length / 10, 250));
    this.holder.setAlarm();
  }

  /** The store may have lost its data. A grant that was taken away or has had its time stays gone. */
  restore(): void {
    const { loss } = this.holder;
    if (loss && loss.reason !== 'expired' && this.mode === 'normal') return;
    this.mode = 'restore';
    this.renew();
  }

  /** The grant must not be put back, nor be renewed once it is lost. */
  stopRestoring(): void {
    this.mode = 'normal';
  }

  /** A third of the lease on, rounded down to a grid so that grants of about the same age renew in one batch. */
  private plan(from: number): void {
    const grid = this.length / 30;
    this.plannedAt = Math.floor((from + this.length / 3) / grid) * grid;
  }
}
