import type { LossReason } from '../../errors.js';

/** The time until which a grant asked for at `sentAt` is surely still ours, allowing for drift and late timers. */
export function localDeadline(sentAt: number, length: number): number {
  return sentAt + length - (1 + length / 100 + Math.min(length / 10, 50));
}

/** The times of one grant: until when it is surely ours, and when to renew it. It does no I/O. */
export class Lease {
  deadline: number;
  renewAt = 0;
  /** The end of `maxHold`. No renewal reaches past it. */
  cap = Infinity;
  /** Why the grant is lost once the deadline has passed. */
  endReason: LossReason;

  /** The store gave `granted` milliseconds, counted from no earlier than `sentAt`. */
  constructor(
    readonly length: number,
    maxHold: number,
    sentAt: number,
    granted: number,
  ) {
    this.deadline = localDeadline(sentAt, granted);
    this.endReason = granted < maxHold ? 'expired' : 'max-hold';
    this.planRenewal(sentAt);
  }

  /** A renewal is about to be sent. Gives the length to ask for. */
  beginRenewal(time: number): number {
    this.planRenewal(time);
    return Math.max(0, Math.min(this.length, Math.floor(this.cap - time)));
  }

  renewed(sentAt: number, length: number): void {
    this.deadline = Math.max(this.deadline, localDeadline(sentAt, length));
    if (length < this.length) this.endReason = 'max-hold';
  }

  retrySoon(time: number): void {
    this.renewAt = Math.min(this.renewAt, time + Math.min(this.length / 10, 250));
  }

  /** A third of the lease on, rounded down to a grid so that grants of about the same age renew in one batch. */
  private planRenewal(from: number): void {
    const grid = this.length / 30;
    this.renewAt = Math.floor((from + this.length / 3) / grid) * grid;
  }
}
