import type { DocumentBatch } from '../document/backlog.js';
import { applyToDocument } from '../document/document.js';
import type { Acquire, LockOperation, Replies, Reply } from '../operations.js';
import { clientOf, WAITER_TTL } from '../protocol.js';
import type { Hint } from '../rules/hint.js';
import { StoreError } from '../store.js';
import type { Reading } from './metadata.js';
import { OpenLock, type Proofs } from './open-lock.js';
import type { StampAges } from './stamp-ages.js';

/** ZooKeeper takes requests of up to 1 MB and etcd 1.5 MB. The rest is room for releases and renewals. */
const MAX_LOCK_BYTES = 500_000;
/** The waiters in so many first places may soon be offered the lock, so they must count as alive. */
const FRONT = 4;
/** How soon a waiter that is not idle asks again. */
const POLL = WAITER_TTL / 4;

/** How hard it is to write a document. `jammed`: a batch has tried for so long that it is about to time out. */
export type Contention = 'none' | 'some' | 'jammed';

/** What a batch comes to, provided that `text` gets written. */
export interface Plan {
  outcomes: (Reply | Error)[];
  hints: Hint[];
  /** `undefined` if there is nothing to write. Only the sweeper deletes. */
  text: string | undefined;
}

export function planRecord(
  { operations }: DocumentBatch,
  stored: string | undefined,
  reading: Reading,
): Plan {
  const { replies, changed, document } = applyToDocument(
    'record',
    stored,
    operations,
    reading.snapshot.wall * 1000,
  );
  return { outcomes: replies, hints: [], text: changed ? document?.text : undefined };
}

export async function planLock(
  batch: DocumentBatch,
  stored: string | undefined,
  { reading, ages, contention }: { reading: Reading; ages: StampAges; contention: Contention },
): Promise<Plan> {
  const operations = batch.operations as LockOperation[];
  const lock = await OpenLock.load(stored, reading, ages, proofsFor(operations));
  const { holders, queue } = lock.state;
  const canWait = operations.every((each) => each.type === 'acquire' && pulseCanWait(each, lock, contention));
  // A request that has not got its place must not be told that it has one, so it is left undecided.
  const joins = operations.some((each) => each.type === 'acquire' && each.callers > 0 && !queue.has(each.id));
  const hints: Hint[] = [];
  let bytes = Buffer.byteLength(stored ?? '');
  const outcomes = operations.map((operation) => {
    if (operation.type === 'acquire' && !holders.has(operation.id) && !queue.has(operation.id)) {
      bytes += Buffer.byteLength(JSON.stringify({ ...operation, key: '' }));
      // A resumed grant takes the place of another.
      if (bytes > MAX_LOCK_BYTES && !lock.isUnused && operation.resume === undefined) return tooCrowded();
    }
    for (;;) {
      const step = lock.apply(operation);
      hints.push(...step.hints);
      // Asking again here saves a write for each batch of dead waiters.
      if (!isRefusal(step.reply) || step.reply.retryIn !== 0) return step.reply;
    }
  });

  // A refusal promises nothing, so it may be given without its write.
  if (outcomes.every(isRefusal) && (contention === 'jammed' || (canWait && hints.length === 0)))
    return { outcomes: retryWithin(joins ? 0 : POLL, outcomes), hints: [], text: undefined };

  hints.push(...earlyWakes(operations, lock));
  return { outcomes: retryWithin(probableExpiry(lock), outcomes), hints, text: await lock.save() };
}

/** Wakes the waiters that should look at the lock before their next poll. */
function earlyWakes(operations: readonly LockOperation[], lock: OpenLock): Hint[] {
  const queue = [...lock.state.queue.keys()];
  const [first, newInFront] = [queue[0], queue[FRONT - 1]];
  const wakes: Hint[] = [];
  // A waiter counts a lease from when it sees it.
  if (first && operations.some((each) => each.type === 'renew' && each.lease > 0))
    wakes.push({ type: 'wake', id: first });
  // Further back it may have left its pulse for later.
  if (newInFront && operations.some(({ type }) => type === 'release') && !hasFreshPulse(newInFront, lock))
    wakes.push({ type: 'wake', id: newInFront });
  return wakes;
}

function proofsFor(operations: readonly LockOperation[]): Proofs {
  if (operations.some(({ type }) => type === 'inspect')) return 'all';
  return operations.some((each) => each.type === 'acquire' && each.callers === 0) ? 'overdue' : 'blocking';
}

/**
 * Whether the request only shows that its client is alive, and that can be left for its next poll. Otherwise a
 * crowd would take every write from the holder. A waiter keeps its place without a pulse until it is the first.
 */
function pulseCanWait({ id, callers, idle }: Acquire, lock: OpenLock, contention: Contention): boolean {
  const { queue } = lock.state;
  if (queue.get(id)?.callers !== callers) return false;
  if (contention !== 'none' && [...queue.keys()].indexOf(id) >= FRONT) return true;
  return !idle && hasFreshPulse(id, lock);
}

function hasFreshPulse(id: string, lock: OpenLock): boolean {
  return (lock.probablyLeft({ kind: 'pulse', name: clientOf(id) }) ?? 0) > (WAITER_TTL * 2) / 3;
}

/** The rules count a lease from when this process first saw it, which for an idle waiter may be seconds late. */
function probableExpiry(lock: OpenLock): number {
  let soonest = Infinity;
  for (const name of lock.state.holders.keys())
    soonest = Math.min(soonest, lock.probablyLeft({ kind: 'holder', name }) ?? Infinity);
  return Math.max(soonest + 1, POLL);
}

function retryWithin(limit: number, outcomes: (Reply | Error)[]): (Reply | Error)[] {
  return outcomes.map((each) =>
    isRefusal(each) ? { ...each, retryIn: Math.min(each.retryIn, limit) } : each,
  );
}

export function isRefusal(outcome: Reply | Error): outcome is Replies['acquire'] & { granted: false } {
  return typeof outcome === 'object' && 'retryIn' in outcome;
}

function tooCrowded(): StoreError {
  const message = `the holders and waiters of one key may take up at most ${MAX_LOCK_BYTES / 1000} kB`;
  return new StoreError(message, { untouched: true, keyOnly: true });
}
