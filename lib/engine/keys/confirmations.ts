import type { LossReason } from '../../errors.js';

/** Why a hold was not held to its end. */
export interface Loss {
  readonly reason: LossReason;
  /** The host from which the lock was released by force. */
  forcedBy?: string | undefined;
}

/** Hears how a hold ended: with nothing if it was held throughout, else with why not. */
export type Verdict = (loss: Loss | undefined) => void;

/** The calls that have ended under one grant, and wait for an answer from the store that is newer than their end. */
export class Confirmations {
  private pending: Verdict[] | undefined = undefined;
  /** Counts of calls, from the first under this grant. */
  private added = 0;
  private asked = 0;
  private settled = 0;

  /** How many calls the store has not been asked about. */
  get unasked(): number {
    return this.added - this.asked;
  }

  get waiting(): boolean {
    return this.pending !== undefined;
  }

  add(verdict: Verdict): void {
    if (this.pending) this.pending.push(verdict);
    else this.pending = [verdict];
    this.added++;
  }

  /** The store is being asked about all calls so far. Gives the number to pass to `settle` with its answer. */
  markAsked(): number {
    return (this.asked = this.added);
  }

  settle(loss: Loss | undefined, upTo = this.added): void {
    const { pending, settled } = this;
    if (!pending || upTo <= settled) return;
    this.pending = upTo < this.added ? pending.splice(upTo - settled) : undefined;
    this.settled = upTo;
    for (const verdict of pending) verdict(loss);
  }
}
