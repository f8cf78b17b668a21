import { LockBusyError, LockUnavailableError } from '../../errors.js';
import { EXCLUSIVE } from '../../stores/protocol.js';
import type { StoreFailure } from '../../stores/store.js';
import { within } from '../../support/countdown.js';
import type { Timers } from '../../support/timers.js';
import type { Call } from './call.js';
import type { Hold } from './hold.js';

/** How the keys of a call are taken one by one. */
export interface KeyTaker {
  readonly call: Call;
  readonly timers: Timers;
  /** The callbacks may run at once, and in any async context. */
  take(
    key: string,
    asksOnce: boolean,
    admitted: (hold: Hold) => void,
    refused: (reason: unknown) => void,
  ): void;
  /** Whether the call would have to wait for others of this process. */
  isBusyLocally(key: string): boolean;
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
export async function takeAll(taker: KeyTaker): Promise<Hold[]> {
  const { call, timers } = taker;
  const isLate = (): boolean => timers.now() >= call.until;
  const inTime = <T>(work: Promise<T>): Promise<T | 'late'> =>
    within(timers, call.patienceAt(timers.now()), work);
  const holds: Hold[] = [];
  try {
    while (holds.length < call.keys.length) {
      const keys = keysToTry(taker, holds.length);
      if (keys.length > 1) {
        const { taken, obstacle, surplus } = await tryKeys(taker, keys);
        holds.push(...taken);
        if (obstacle && isLate()) {
          holds.push(...surplus);
          throw obstacle.reason;
        }
        if (obstacle) void giveBack(surplus, timers);
      }
      const key = call.keys[holds.length];
      if (key === undefined) break;
      holds.push(await new Promise((resolve, reject) => taker.take(key, isLate(), resolve, reject)));
    }
    const telling = call.terms.permits === EXCLUSIVE ? shareToken(holds) : undefined;
    const failure = telling && (await inTime(telling));
    if (failure === 'late')
      throw LockUnavailableError.causedBy(new Error('it did not answer in time'), call.keys);
    if (!failure) return holds;
    if (failure.permanent || isLate()) throw LockUnavailableError.causedBy(failure, call.keys);
  } catch (error) {
    const returned = giveBack(holds, timers);
    // A store that is failing would hold the caller past its deadline.
    if (error instanceof LockBusyError || call.signal?.aborted) await inTime(returned);
    throw error;
  }
  void giveBack(holds, timers);
  return takeAll(taker);
}

/** The missing keys that are worth trying: those before the first that callers of this process are using. */
function keysToTry(taker: KeyTaker, held: number): string[] {
  // Of several callers with one ticket, the one that gets the first key gets them all.
  if (taker.call.resumes && held === 0) return [];
  const missing = taker.call.keys.slice(held);
  const firstBusy = missing.findIndex((key) => taker.isBusyLocally(key));
  return firstBusy < 0 ? missing : missing.slice(0, firstBusy);
}

/** Asks once for each of `keys`, all together. One promise for them all, since async hooks make each costly. */
function tryKeys(taker: KeyTaker, keys: readonly string[]): Promise<Attempt> {
  return new Promise((resolve) => {
    const outcomes = new Array<Hold | Refusal>(keys.length);
    let open = keys.length;
    keys.forEach((key, index) => {
      const answered = (outcome: Hold | Refusal): void => {
        outcomes[index] = outcome;
        if (--open === 0) resolve(sortOut(outcomes));
      };
      taker.take(key, true, answered, (reason) => answered({ reason }));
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
    const telling = hold.grant.adoptToken(token);
    if (telling) pending.push(telling);
    const outer = hold.liveAncestor()?.owner;
    if (!outer || outer.token >= token) continue;
    outer.token = token;
    sharing.push(...outer.holds);
  }
  return pending.length > 0 ? Promise.all(pending).then((failures) => failures.find(Boolean)) : undefined;
}

export async function giveBack(holds: readonly Hold[], timers: Timers): Promise<void> {
  await Promise.all(holds.map((hold) => new Promise((resolve) => hold.end(resolve, timers.now()))));
}
