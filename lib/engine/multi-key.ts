import { LockBusyError, LockUnavailableError } from '../errors.js';
import { EXCLUSIVE } from '../stores/protocol.js';
import type { StoreFailure } from '../stores/store.js';
import type { Call } from './call.js';
import type { Hold } from './hold.js';
import { now } from './schedule.js';

/** How the keys of a call are taken one by one. */
export interface KeyTaker {
  /** The callbacks may run at once, and in any async context. */
  take(
    call: Call,
    key: string,
    once: boolean,
    admitted: (hold: Hold) => void,
    refused: (reason: unknown) => void,
  ): void;
  /** Waits for `work`, but not past the time by which `call` must have ended. */
  inTime<T>(call: Call, work: Promise<T>): Promise<T | 'late'>;
  /** Whether a call would have to wait for others of this process. */
  isBusyLocally(call: Call, key: string): boolean;
}

interface Refusal {
  reason: unknown;
}

/** What came of trying several keys: those taken before the first refusal, that refusal, and those taken after. */
interface Attempt {
  taken: Hold[];
  obstacle: Refusal | undefined;
  surplus: Hold[];
}

/**
 * Takes all keys of a call or none. It tries the missing keys together, but only ever waits while it holds
 * nothing but earlier keys. Every process sorts keys alike, so no two calls can wait for each other.
 */
export async function takeAll(call: Call, taker: KeyTaker): Promise<Hold[]> {
  const holds: Hold[] = [];
  try {
    while (holds.length < call.keys.length) {
      const keys = keysToTry(call, taker, holds.length);
      if (keys.length > 1) {
        const { taken, obstacle, surplus } = await tryKeys(call, taker, keys);
        holds.push(...taken);
        if (obstacle && now() >= call.until) {
          holds.push(...surplus);
          throw obstacle.reason;
        }
        if (obstacle) void giveBack(surplus);
      }
      const key = call.keys[holds.length];
      if (key === undefined) break;
      const late = now() >= call.until;
      holds.push(await new Promise((resolve, reject) => taker.take(call, key, late, resolve, reject)));
    }
    const telling = call.terms.permits === EXCLUSIVE ? shareToken(holds) : undefined;
    const failure = telling && (await taker.inTime(call, telling));
    if (failure === 'late')
      throw LockUnavailableError.causedBy(new Error('it did not answer in time'), call.keys);
    if (!failure) return holds;
    if (failure.permanent || now() >= call.until) throw LockUnavailableError.causedBy(failure, call.keys);
  } catch (error) {
    const returned = giveBack(holds);
    // A store that is failing would hold the caller past its deadline.
    if (error instanceof LockBusyError || call.signal?.aborted) await taker.inTime(call, returned);
    throw error;
  }
  void giveBack(holds);
  return takeAll(call, taker);
}

/** The missing keys that are worth trying: those before the first that callers of this process are using. */
function keysToTry(call: Call, taker: KeyTaker, held: number): string[] {
  const missing = call.keys.slice(held);
  const firstBusy = missing.findIndex((key) => taker.isBusyLocally(call, key));
  return firstBusy < 0 ? missing : missing.slice(0, firstBusy);
}

/** Asks once for each of `keys`, all together. One promise for them all, since async hooks make each costly. */
function tryKeys(call: Call, taker: KeyTaker, keys: readonly string[]): Promise<Attempt> {
  return new Promise((resolve) => {
    const outcomes = new Array<Hold | Refusal>(keys.length);
    let open = keys.length;
    keys.forEach((key, index) => {
      const answered = (outcome: Hold | Refusal): void => {
        outcomes[index] = outcome;
        if (--open === 0) resolve(sortOut(outcomes));
      };
      taker.take(call, key, true, answered, (reason) => answered({ reason }));
    });
  });
}

function sortOut(outcomes: readonly (Hold | Refusal)[]): Attempt {
  const attempt: Attempt = { taken: [], obstacle: undefined, surplus: [] };
  for (const outcome of outcomes) {
    if ('reason' in outcome) attempt.obstacle ??= outcome;
    else (attempt.obstacle ? attempt.surplus : attempt.taken).push(outcome);
  }
  return attempt;
}

/**
 * Gives every hold the largest of their tokens, and makes sure that each key's next holder gets a larger one.
 * Gives a promise only if the store has to hear of it first.
 */
function shareToken(holds: readonly Hold[]): Promise<StoreFailure | undefined> | undefined {
  const token = holds.reduce((largest, hold) => Math.max(largest, hold.token), 0);
  // A resource that has seen the new token refuses the old, so the holds around a re-entered key move up too.
  const sharing = [...holds];
  const pending: Promise<StoreFailure | undefined>[] = [];
  for (const hold of sharing) {
    hold.token = token;
    const telling = hold.grant.adopt(token);
    if (telling) pending.push(telling);
    const outer = hold.liveAncestor()?.handle;
    if (!outer || outer.token >= token) continue;
    outer.token = token;
    sharing.push(...outer.holds);
  }
  return pending.length > 0 ? Promise.all(pending).then((failures) => failures.find(Boolean)) : undefined;
}

export async function giveBack(holds: readonly Hold[]): Promise<void> {
  await Promise.all(holds.map((hold) => new Promise((resolve) => hold.end(resolve))));
}
