import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../../support/clock.js';
import type { Acquire, Replies } from '../operations.js';
import { STORE_TIMEOUT, WAITER_TTL } from '../protocol.js';
import type { Copy } from './copy.js';
import { inspect } from './queries.js';
import { count } from './quorum.js';
import type { Request } from './request.js';

type Reply = Replies['acquire'];

/** One server's answer. It has a token if the server has granted, and otherwise 0. */
interface Vote {
  copy: Copy;
  token: number;
  retryIn: number;
}

/** Pauses are measured in attempts, so that they suit distant servers too, and double this often at most. */
const MOST_DOUBLINGS = 3;
/** Leaves time to answer before the engine gives up on the operation. */
const LONGEST_PAUSE = STORE_TIMEOUT / 3;
/** However slow they are, it takes this many attempts with no winner before the lock is called busy. */
const FEWEST_SPLITS = 4;

const grants = ({ token }: Vote): boolean => token > 0;

/**
 * Tries to win a majority for a request. The servers' queues may disagree on who is next, so that several
 * requests get some servers each. Each then gives back what it got, and tries again after a random pause.
 */
export function elect(request: Request, operation: Acquire): Promise<Reply> {
  return new Election(request, operation).run();
}

class Election {
  private readonly isCurrent: () => boolean;

  constructor(
    private readonly request: Request,
    private readonly operation: Acquire,
  ) {
    this.isCurrent = request.begin();
  }

  async run(): Promise<Reply> {
    const { request, operation } = this;
    // The engine counts the lease from when it asked, so retries may use only a part of it.
    const lastRetry = now() + Math.min(operation.lease, STORE_TIMEOUT) / 3;
    try {
      for (;;) {
        const startedAt = now();
        const votes = this.ifCurrent(await this.ask());
        const token = this.unanimousToken(votes) ?? this.ifCurrent(await this.confirmedToken(votes));
        if (token !== undefined) {
          request.win(operation, token, startedAt);
          return { granted: true, token };
        }
        const refusal = this.ifCurrent(await this.concede(votes));
        if (refusal) return refusal;

        // The pause cannot be left to the engine. A rival that gives a server back wakes it, so all would ask at once again.
        const range = (now() - startedAt) * 2 ** Math.min(request.splits - 1, MOST_DOUBLINGS);
        this.ifCurrent(await sleep(Math.random() * Math.min(range, LONGEST_PAUSE)));
        if (now() > lastRetry) return { granted: false, retryIn: request.splits < FEWEST_SPLITS ? 0 : 1 };
      }
    } catch (error) {
      if (this.isCurrent()) for (const copy of request.copies) copy.undo();
      throw error;
    }
  }

  /** Ends an election that the engine has stopped waiting for. Its copies belong to the later one. */
  private ifCurrent<T>(value: T): T {
    if (!this.isCurrent()) throw new Error('the request was overtaken by a later one');
    return value;
  }

  private ask(): Promise<Vote[]> {
    const { request, operation } = this;
    const { quorum, copies } = request;
    return quorum.poll<Vote>(
      ({ index }, done) => {
        const copy = request.copyOn(index);
        copy.acquire(operation, (reply, failure) => {
          if (!reply) done(undefined, failure);
          else if (reply.granted) done({ copy, token: reply.token, retryIn: 0 });
          else done({ copy, token: 0, retryIn: reply.retryIn });
        });
      },
      {
        decided: (votes) => count(votes, grants) >= quorum.size,
        savesRound: (votes) => votes.every(grants) && copies.every(({ original }) => original),
      },
    );
  }

  /**
   * The token, if every server has granted. They must have done so under the request's own id, because that is how
   * `inspect` tells which of their tokens is in use.
   */
  private unanimousToken(votes: readonly Vote[]): number | undefined {
    const { quorum, copies } = this.request;
    if (count(votes, (vote) => grants(vote) && vote.copy.original) < copies.length) return undefined;
    for (const { copy, token } of votes) copy.token = token;
    return quorum.middleToken(votes.map(({ token }) => token));
  }

  /** The token, if a majority has granted and then records it in a second round. */
  private async confirmedToken(votes: readonly Vote[]): Promise<number | undefined> {
    const { request } = this;
    if (count(votes, grants) < request.quorum.size) return undefined;
    const token = Math.max(...votes.map((vote) => vote.token));
    return (await request.confirm(this.operation, token)) ? token : undefined;
  }

  /** Gives back what was granted. Gives the refusal, or nothing if nobody has won and it should try again. */
  private async concede(votes: readonly Vote[]): Promise<Reply | undefined> {
    const { request, operation } = this;
    const { quorum } = request;
    const others = votes.filter((vote) => !grants(vote));
    const refusals = others.filter(({ retryIn }) => retryIn > 0);
    // Also where the answer is missing, since that may be a grant.
    for (const copy of request.copies) if (!others.some((vote) => vote.copy === copy)) copy.undo();

    const undecided = others.length - refusals.length;
    if (undecided > 0 && refusals.length < quorum.veto) return { granted: false, retryIn: 0 };
    // A long sleep relies on a hint, which is certain to come only if a majority has the request in its queue.
    const longestSleep = refusals.length >= quorum.size ? Infinity : WAITER_TTL;
    const retryIn = Math.min(longestSleep, ...refusals.map((vote) => vote.retryIn));
    if (others.length === votes.length) return { granted: false, retryIn };

    const { holders } = this.ifCurrent(await inspect(quorum, operation.key, true));
    if (holders.some(({ permits }) => Math.min(permits, operation.permits) <= holders.length))
      return { granted: false, retryIn };
    // From the second split on, going to the back of every queue makes the queues agree again.
    if (++request.splits > 1) for (const { copy } of others) copy.undo();
    return undefined;
  }
}
