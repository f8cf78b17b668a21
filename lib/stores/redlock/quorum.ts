import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { StoreError, type StoreFailure } from '../store.js';
import type { Member } from './member.js';

/** How long a majority that has left a matter open waits for the other servers. */
const PATIENCE = 200;

interface PollRules<R> {
  /** Whether these replies settle the matter, whatever the other servers say. */
  decided?: (replies: readonly R[]) => boolean;
  /** Waits even for servers that seem to be gone, for as long as the matter is open. */
  patient?: boolean;
}

/** The servers of one connection, any two majorities of which have a server in common. */
export class Quorum {
  /** How many servers make a majority. */
  readonly size: number;
  /** How many servers rule out a majority of the others. */
  readonly veto: number;
  closed = false;

  constructor(readonly members: readonly Member[]) {
    this.size = Math.floor(members.length / 2) + 1;
    this.veto = members.length - this.size + 1;
  }

  /**
   * Asks every server at once. Gives the replies as soon as they decide the matter, or else once a majority has
   * replied and no other server is worth waiting for. Rejects as soon as no majority can reply.
   */
  poll<R>(ask: (member: Member) => Promise<R>, { decided, patient }: PollRules<R> = {}): Promise<R[]> {
    return new Promise((resolve, reject) => {
      const replies: R[] = [];
      const failures: StoreFailure[] = [];
      const missing = new Set(this.members);
      let timer: NodeJS.Timeout | undefined;
      let over = false;

      const giveUp = (): void => {
        for (const member of missing) member.absent = true;
        review();
      };
      const review = (): void => {
        if (over) return;
        const failed = failures.length >= this.veto;
        if (!failed && missing.size > 0 && !decided?.(replies)) {
          if (patient || replies.length < this.size) return;
          if ([...missing].some(({ absent }) => !absent)) {
            // After a pause of this process, the replies that have arrived meanwhile are read first.
            timer ??= setTimeout(() => setImmediate(giveUp), PATIENCE).unref();
            return;
          }
        }
        over = true;
        clearTimeout(timer);
        if (failed) reject(this.noMajority(failures));
        else resolve([...replies]);
      };

      for (const member of this.members) {
        const note = <T>(list: T[], outcome: T): void => {
          list.push(outcome);
          missing.delete(member);
          review();
        };
        ask(member).then(
          (reply) => note(replies, reply),
          (failure: StoreFailure) => note(failures, failure),
        );
      }
    });
  }

  /** The largest number that a majority reaches, so that no minority can raise it. */
  agreed(numbers: readonly number[]): number {
    return numbers.toSorted((a, b) => b - a)[Math.min(this.size, numbers.length) - 1] ?? 0;
  }

  /** Never `untouched`: the other servers may have applied the operation. */
  noMajority(failures: readonly StoreFailure[]): StoreError {
    const reasons = [...new Set(failures.map(({ message }) => message))].join('; ');
    return new StoreError(
      `${failures.length} of ${this.members.length} Redis servers failed, which leaves no majority (${reasons})`,
      { permanent: failures.filter(({ permanent }) => permanent).length >= this.veto },
    );
  }
}

export function count<T>(items: readonly T[], matches: (item: T) => boolean): number {
  return items.reduce((total, item) => total + Number(matches(item)), 0);
}
