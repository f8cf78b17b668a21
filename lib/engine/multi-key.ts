import { LockBusyError, LockUnavailableError } from '../errors.js';
import { EXCLUSIVE } from '../stores/protocol.js';
import type { StoreFailure } from '../stores/store.js';
import type { Call } from './call.js';
import type { Hold } from './hold.js';
import { now } from './schedule.js';

/** How the keys of a call are taken one by one. */
export interface KeyTaker {
  take(call: Call, key: string, once: boolean): Promise<Hold>;
  /** Waits for `work`, but not past the time by which `call` must have ended. */
  inTime<T>(call: Call, work: Promise<T>): Promise<T | 'late'>;
  /** Whether a call would have to wait for others of this process. */
  isBusyLocally(call: Call, key: string): boolean;
}

/**
 * Takes all keys of a call or none. It tries the missing keys together, but only ever waits while it holds
 * nothing but earlier keys. Every process sorts keys alike, so no two calls can wait for each other.
 */
export async function takeAll(call: Call, taker: KeyTaker): Promise<Hold[]> {
  const holds: Hold[] = [];
  try {
    while (holds.length < call.keys.length) {
      const obstacle = await tryMissing(call, taker, holds);
      const key = call.keys[holds.length];
      if (key === undefined) break;
      const late = now() >= call.until;
      if (obstacle && late) throw obstacle.reason;
      holds.push(await taker.take(call, key, late));
    }
    const failure =
      call.terms.permits === EXCLUSIVE ? await taker.inTime(call, shareToken(holds)) : undefined;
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

/** Adds to `holds` the keys that are free, up to the first that is not, and gives that one's refusal. */
async function tryMissing(
  call: Call,
  taker: KeyTaker,
  holds: Hold[],
): Promise<PromiseRejectedResult | undefined> {
  const missing = call.keys.slice(holds.length);
  const firstBusy = missing.findIndex((key) => taker.isBusyLocally(call, key));
  const keys = firstBusy < 0 ? missing : missing.slice(0, firstBusy);
  if (keys.length < 2) return undefined;

  let obstacle: PromiseRejectedResult | undefined;
  const surplus: Hold[] = [];
  for (const outcome of await Promise.allSettled(keys.map((key) => taker.take(call, key, true)))) {
    if (outcome.status === 'rejected') obstacle ??= outcome;
    else (obstacle ? surplus : holds).push(outcome.value);
  }
  const returned = giveBack(surplus);
  if (obstacle?.reason instanceof LockBusyError && now() >= call.until) await taker.inTime(call, returned);
  return obstacle;
}

/** Gives every hold the largest of their tokens, and makes sure that each key's next holder gets a larger one. */
async function shareToken(holds: readonly Hold[]): Promise<StoreFailure | undefined> {
  const token = Math.max(...holds.map((hold) => hold.token));
  // A resource that has seen the new token refuses the old, so the holds around a re-entered key move up too.
  const sharing = new Set(holds);
  const handles = new Set<Hold['handle']>();
  for (const hold of sharing) {
    hold.token = token;
    const outer = hold.liveAncestor()?.handle;
    if (!outer || outer.token >= token || handles.has(outer)) continue;
    handles.add(outer);
    outer.token = token;
    for (const each of outer.holds) sharing.add(each);
  }
  const pending = [...sharing].flatMap(({ grant }) => grant.adopt(token) ?? []);
  return (await Promise.all(pending)).find(Boolean);
}

export async function giveBack(holds: readonly Hold[]): Promise<void> {
  await Promise.all(holds.map((hold) => new Promise((resolve) => hold.end(resolve))));
}
