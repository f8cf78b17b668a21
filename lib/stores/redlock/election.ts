import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../../support/clock.js';
import type { Acquire, Replies } from '../operations.js';
import { STORE_TIMEOUT, WAITER_TTL } from '../protocol.js';
import type { Claim } from './claim.js';
import { count } from './quorum.js';
import { inspect } from './survey.js';

/** Pauses are measured in attempts, so that they suit distant servers too, and double this often at most. */
const MOST_DOUBLINGS = 3;

/**
 * Tries to win a majority for a request. The servers' queues may disagree on who is next, so that several
 * requests get some servers each. Each then gives back what it got, and tries again after a random pause.
 */
export async function elect(claim: Claim, operation: Acquire): Promise<Replies['acquire']> {
  const { quorum, seats } = claim;
  const checkCurrent = claim.begin();
  // The engine counts the lease from when it asked, so retries may use only a part of it.
  const lastRetry = now() + Math.min(operation.lease, STORE_TIMEOUT) / 3;

  for (;;) {
    const startedAt = now();
    const refusals = new Map<number, number>();
    const tokens = await quorum
      .poll(
        async ({ index }) => {
          const reply = await claim.seat(index).acquire(operation);
          if (!reply.granted) refusals.set(index, reply.retryIn);
          return reply.granted ? reply.token : 0;
        },
        { decided: (replies) => count(replies, Boolean) >= quorum.size },
      )
      .finally(checkCurrent);

    const granted = count(tokens, Boolean);
    if (granted >= quorum.size) {
      const token = Math.max(...tokens);
      if (await claim.confirm(operation, token).finally(checkCurrent)) return { granted: true, token };
    }
    const retryIn = Math.min(WAITER_TTL, ...refusals.values());
    const refusal = { granted: false as const, retryIn: Math.max(1, retryIn) };
    // Also where the answer is missing, since that may be a grant.
    for (const seat of seats) if (!refusals.has(seat.member.index)) seat.undo();
    if (granted === 0 && retryIn > 0) return refusal;

    const { holders } = await inspect(quorum, operation.key, true).finally(checkCurrent);
    if (holders.some(({ permits }) => Math.min(permits, operation.permits) <= holders.length)) return refusal;

    // Nobody has won. From the second time on, going to the back of every queue makes the queues agree again.
    if (granted > 0 && ++claim.splits > 1) for (const index of refusals.keys()) claim.seat(index).undo();
    const pause = Math.random() * (now() - startedAt) * 2 ** Math.min(claim.splits - 1, MOST_DOUBLINGS);
    if (now() + pause > lastRetry) return { granted: false, retryIn: Math.ceil(pause) + 1 };
    await sleep(pause).finally(checkCurrent);
  }
}
