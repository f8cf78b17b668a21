import type { LossReason } from '../errors.js';
import type { Grant } from './grant.js';
import type { Verdict } from './hold.js';
import type { Alarm } from './schedule.js';

/**
 * The calls that have ended under one grant, and wait for a word from the store that is newer than their end.
 * If the store cannot be reached they stand, since the deadline had not passed when they ended.
 */
export class Confirmations implements Alarm {
  dueAt = 0;
  slot = -1;
  private readonly pending: Verdict[] = [];
  private settled = 0;

  constructor(private readonly grant: Grant) {}

  add(verdict: Verdict): void {
    this.pending.push(verdict);
  }

  /** Asks the store about all calls so far, for when the grant goes on and no release will. */
  ring(): void {
    const { grant } = this;
    const upTo = this.settled + this.pending.length;
    grant.runtime.schedule.clear(this);
    grant.check(0, false, (_failure, gone) => {
      // Our own release may have overtaken this check, and its answer settles every call.
      if (!gone || !grant.released) this.settle(gone ? 'removed' : undefined, upTo);
    });
  }

  settle(loss: LossReason | undefined, upTo = this.settled + this.pending.length): void {
    if (upTo <= this.settled) return;
    const verdicts = this.pending.splice(0, upTo - this.settled);
    this.settled = upTo;
    for (const verdict of verdicts) verdict(loss);
  }
}
