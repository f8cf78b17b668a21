import type { Operation, Replies } from '../operations.js';
import { StoreError, type StoreFailure } from '../store.js';
import { Poll, type PollRules, type Voters } from './poll.js';
import type { Callback, Server } from './server.js';

/** The servers of one connection, any two majorities of which have a server in common. */
export class Quorum implements Voters {
  readonly size: number;
  readonly veto: number;
  closed = false;

  constructor(readonly servers: readonly Server[]) {
    this.size = Math.floor(servers.length / 2) + 1;
    this.veto = servers.length - this.size + 1;
  }

  /**
   * Asks every server at once. Gives the replies as soon as they decide the matter, or else once a majority has
   * replied and no other server is worth waiting for. Rejects as soon as no majority can reply.
   */
  poll<R>(ask: (server: Server, callback: Callback<R>) => void, rules: PollRules<R> = {}): Promise<R[]> {
    return new Promise((resolve, reject) => {
      const poll = new Poll(this, rules, resolve, reject);
      for (const server of this.servers) ask(server, (reply, failure) => poll.note(server, reply, failure));
    });
  }

  /** Polls the servers with the same operation. */
  ask<O extends Operation>(
    operation: O,
    rules?: PollRules<Replies[O['type']]>,
  ): Promise<Replies[O['type']][]> {
    return this.poll((server, callback) => server.send(operation, callback), rules);
  }

  /** Polls the servers with an async function. */
  run<R>(task: (server: Server) => Promise<R>, rules?: PollRules<R>): Promise<R[]> {
    return this.poll<R>((server, callback) => {
      task(server).then(callback, (failure: StoreFailure) => callback(undefined, failure));
    }, rules);
  }

  /** The largest number that a majority reaches, so that no minority can raise it. */
  agreed(numbers: readonly number[]): number {
    return numbers.toSorted((a, b) => b - a)[Math.min(this.size, numbers.length) - 1] ?? 0;
  }

  /**
   * The token of a grant for which every server has given one. A majority gave no more than this, and every earlier
   * token is known to one of those. Any later majority includes a server that gave at least this. So tokens rise,
   * however the clocks differ, and the servers need not be told the choice.
   */
  middleToken(tokens: readonly number[]): number {
    return tokens.toSorted((a, b) => a - b)[this.size - 1] as number;
  }

  /** Never `untouched`: the other servers may have applied the operation. */
  noMajority(failures: readonly StoreFailure[]): StoreError {
    const reasons = [...new Set(failures.map(({ message }) => message))].join('; ');
    return new StoreError(
      `${failures.length} of ${this.servers.length} Redis servers failed, which leaves no majority (${reasons})`,
      {
        permanent: count(failures, ({ permanent }) => permanent === true) >= this.veto,
        keyOnly: failures.some(({ keyOnly }) => keyOnly),
      },
    );
  }
}

export function count<T>(items: readonly T[], matches: (item: T) => boolean): number {
  return items.reduce((total, item) => total + Number(matches(item)), 0);
}
