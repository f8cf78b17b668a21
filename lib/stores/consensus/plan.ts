import type { Job } from '../document/backlog.js';
import { applyToDocument } from '../document/document.js';
import type { LockOperation, Reply } from '../operations.js';
import type { Hint } from '../rules/hint.js';
import { StoreError } from '../store.js';
import type { Reading } from './ledger.js';
import { OpenLock } from './open-lock.js';
import type { Sightings } from './sightings.js';

/** ZooKeeper takes requests of up to 1 MB and etcd 1.5 MB. The rest is room for releases and renewals. */
const MAX_LOCK_BYTES = 500_000;

/** What a job comes to, provided that `text` gets written. */
export interface Plan {
  outcomes: (Reply | Error)[];
  hints: Hint[];
  /** `undefined` if there is nothing to write. Only the sweeper deletes. */
  text: string | undefined;
}

export async function plan(
  { kind, operations }: Job,
  stored: string | undefined,
  reading: Reading,
  sightings: Sightings,
): Promise<Plan> {
  if (kind === 'record') {
    const outcome = applyToDocument(kind, stored, operations, reading.snapshot.wall * 1000);
    return {
      outcomes: outcome.replies,
      hints: [],
      text: outcome.changed ? outcome.document?.text : undefined,
    };
  }

  const inspected = operations.some(({ type }) => type === 'inspect');
  const lock = await OpenLock.load(stored, reading, sightings, inspected);
  const { holders, queue } = lock.state;
  const hints: Hint[] = [];
  let bytes = Buffer.byteLength(stored ?? '');
  const outcomes = (operations as LockOperation[]).map((operation) => {
    if (operation.type === 'acquire' && !holders.has(operation.id) && !queue.has(operation.id)) {
      bytes += Buffer.byteLength(JSON.stringify({ ...operation, key: '' }));
      if (bytes > MAX_LOCK_BYTES && !lock.isIdle) return tooCrowded();
    }
    for (;;) {
      const step = lock.apply(operation);
      hints.push(...step.hints);
      // Asking again here saves a write for each batch of dead waiters.
      if ((step.reply as { retryIn?: number }).retryIn !== 0) return step.reply;
    }
  });
  // A waiter counts a lease from when it sees it, which should be now and not at its next poll.
  const [next] = queue.keys();
  if (next && operations.some((each) => each.type === 'renew' && each.lease > 0))
    hints.push({ type: 'wake', id: next });
  return { outcomes, hints, text: await lock.save() };
}

function tooCrowded(): StoreError {
  const message = `the holders and waiters of one key may take up at most ${MAX_LOCK_BYTES / 1000} kB`;
  return new StoreError(message, { untouched: true });
}
