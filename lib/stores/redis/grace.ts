import { setTimeout } from 'node:timers';
import { now } from '../../support/clock.js';
import { StoreError } from '../store.js';
import { type Job, refuseGrants, without } from './job.js';

const GRACE = 2000;
/** An acquire is held for at most this long, well within the time that the engine allows for an answer. */
const LONGEST_PAUSE = 500;

/** The time after a restart or a failover in which nothing is granted, so that holders can put their holds back. */
export class Grace {
  private end = 0;
  /** This process saw the server go away. Otherwise, the server may just be new. */
  followsFault = false;

  get active(): boolean {
    if (this.end > 0 && now() >= this.end) this.end = 0;
    return this.end > 0;
  }

  /** The server stands in for one that this process knew. */
  beginAfterFault(): void {
    this.end = now() + GRACE;
    this.followsFault = true;
  }

  /** This process has connected for the first time, to a server that has served for `uptime`. */
  join(uptime: number): void {
    if (uptime < GRACE) this.end = now() + GRACE - Math.max(uptime, 0);
  }

  /** Answers the operations that must not run yet, and gives the others. */
  admit(job: Job): Job {
    if (this.followsFault) {
      const reason = 'Redis has just restarted or failed over, and holders are putting their locks back';
      return refuseGrants(job, new StoreError(reason, { untouched: true }));
    }
    // A new server is no fault, so no call may fail for it. `retryIn: 0` makes the engine ask again.
    const pause = Math.min(Math.ceil(this.end - now()) + 1, LONGEST_PAUSE);
    return without(
      job,
      ({ type }) => type === 'acquire',
      (index) => {
        setTimeout(() => job.answer(index, { granted: false, retryIn: 0 }), pause).unref();
      },
    );
  }
}
