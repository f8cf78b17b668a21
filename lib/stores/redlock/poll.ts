import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { now } from '../../support/clock.js';
import type { StoreFailure } from '../store.js';
import type { Server } from './server.js';

/** How long a majority that has left a matter open waits for the other servers. */
const PATIENCE = 200;
/** Replies that are this close together count as arriving at once. */
const JITTER = 2;

export interface PollRules<R> {
  /** Whether these replies settle the matter, whatever the other servers say. */
  decided?: (replies: readonly R[]) => boolean;
  /** Whether the remaining replies could save another round. If so, they get as long as that round would take. */
  savesRound?: (replies: readonly R[]) => boolean;
  /** Waits even for servers that seem to be gone, for as long as the matter is open. */
  patient?: boolean;
}

export interface Voters {
  readonly servers: readonly Server[];
  /** How many servers make a majority. */
  readonly size: number;
  /** How many servers rule out a majority of the others. */
  readonly veto: number;
  noMajority(failures: readonly StoreFailure[]): Error;
}

/** Collects the servers' replies to one question, and decides when to stop waiting for more. */
export class Poll<R> {
  private readonly replies: R[] = [];
  private readonly failures: StoreFailure[] = [];
  private readonly missing: Server[];
  private readonly startedAt = now();
  /** With `savesRound`: a server that replies after this time is slow. */
  private slowAfter = Infinity;
  private timer: NodeJS.Timeout | undefined;
  private over = false;

  constructor(
    private readonly voters: Voters,
    private readonly rules: PollRules<R>,
    private readonly resolve: (replies: R[]) => void,
    private readonly reject: (failure: Error) => void,
  ) {
    this.missing = [...voters.servers];
  }

  note(server: Server, reply: R | undefined, failure: StoreFailure | undefined): void {
    // A reply that ends the wait was in time, even if this process was too busy to read it sooner.
    if (this.rules.savesRound) server.slow = this.over && now() > this.slowAfter;
    if (this.over) return;
    this.missing.splice(this.missing.indexOf(server), 1);
    if (failure) this.failures.push(failure);
    else this.replies.push(reply as R);
    this.review();
  }

  private review(): void {
    const { voters, rules, replies, failures, missing } = this;
    if (failures.length >= voters.veto || missing.length === 0) return this.end();
    if (rules.decided?.(replies)) {
      if (failures.length > 0 || !rules.savesRound?.(replies)) return this.end();
      const roundTime = Math.min(now() - this.startedAt + JITTER, PATIENCE);
      this.slowAfter = Math.min(this.slowAfter, now() + roundTime);
      this.waitForRest(roundTime, 'slow');
    } else if (!rules.patient && replies.length >= voters.size) {
      this.waitForRest(PATIENCE, 'absent');
    }
  }

  /** Servers that have not replied after `time` get the `mark`, and later polls do not wait for them. */
  private waitForRest(time: number, mark: 'absent' | 'slow'): void {
    const { missing } = this;
    const hopeless =
      mark === 'slow'
        ? missing.some(({ absent, slow }) => absent || slow)
        : missing.every(({ absent }) => absent);
    if (hopeless) return this.end();
    const giveUp = (): void => {
      if (this.over) return;
      for (const server of missing) server[mark] = true;
      this.end();
    };
    // After a pause of this process, the replies that have arrived meanwhile are read first.
    this.timer ??= setTimeout(() => setImmediate(giveUp), time).unref();
  }

  private end(): void {
    const { voters, failures } = this;
    this.over = true;
    clearTimeout(this.timer);
    if (failures.length >= voters.veto) this.reject(voters.noMajority(failures));
    else this.resolve(this.replies);
  }
}
