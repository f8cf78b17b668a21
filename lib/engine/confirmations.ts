import type { LossReason } from '../errors.js';
import { FIRST_BATCH_WEIGHT } from './dispatcher.js';
import type { Grant } from './grant.js';
import type { Verdict } from './hold.js';
import { type Alarm, now } from './schedule.js';

/** The longest that an ended call waits for others to be confirmed with it. */
const DELAY = 4;

/**
 * The calls that have ended under one grant, and wait for a word from the store that is newer than their end.
 * If the store cannot be reached they stand, since the deadline had not passed when they ended.
 */
export class Confirmations implements Alarm {
  dueAt = 0;
  slot = -1;
  private pending: Verdict[] | undefined = undefined;
  /** Counts of calls, from the first under this grant. */
  private added = 0;
  private asked = 0;
  settled = 0;
  private hurried = false;

  constructor(private readonly grant: Grant) {}

  get unsettled(): number {
    return this.added - this.settled;
  }

  add(verdict: Verdict): void {
    if (this.pending) this.pending.push(verdict);
    else this.pending = [verdict];
    this.added++;
  }

  /**
   * The grant goes on, so no release will answer for the calls so far. `admitted` calls have just been let in, and
   * `waiting` have yet to enter.
   */
  plan(time: number, waiting: number, admitted: number): void {
    const { schedule, dispatcher } = this.grant.runtime;
    // Callers often come back once confirmed. If they do before the line runs dry, the turn is not cut short.
    if (this.added - this.asked <= 5 * waiting) return schedule.bringForward(this, time + DELAY);
    // Ahead of a group of readers, so that the store answers while their bodies start.
    if (admitted > 1) return this.ask(FIRST_BATCH_WEIGHT);
    if (this.hurried) return;
    this.hurried = true;
    dispatcher.atEndOfTurn(() => this.ring());
  }

  ring(): void {
    this.hurried = false;
    this.ask();
  }

  /**
   * Asks the store about the calls so far. In an empty grant the last one is left for the release, or for the next
   * check, so that the lock is never held once every call has resolved.
   */
  private ask(weight?: number): void {
    const { grant } = this;
    const { schedule, dispatcher } = grant.runtime;
    const upTo = grant.empty ? this.added - 1 : this.added;
    if (grant.empty && !grant.released) schedule.set(this, now() + DELAY);
    else schedule.clear(this);
    if (grant.released || upTo <= this.asked) return;
    this.asked = upTo;
    grant.check(
      0,
      false,
      (failure, gone) => {
        // The release settles every call. It may have overtaken this check, or may get through where this did not.
        if (grant.released && (gone || failure)) return;
        if (grant.empty && failure) return grant.line.stopExpecting();
        this.settle(gone ? 'removed' : undefined, upTo);
        // By then, the callers that come straight back have done so.
        if (grant.empty && !grant.released) dispatcher.atEndOfTurn(() => grant.ring());
      },
      weight,
    );
  }

  settle(loss: LossReason | undefined, upTo = this.added): void {
    const { pending, settled } = this;
    if (!pending || upTo <= settled) return;
    this.pending = upTo < this.added ? pending.splice(upTo - settled) : undefined;
    this.settled = upTo;
    for (const verdict of pending) verdict(loss);
  }
}
