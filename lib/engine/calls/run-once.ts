import { parseDuration } from '../../duration.js';
import { LockDuplicateError, LockUnavailableError } from '../../errors.js';
import type { LockedFunction } from '../../lock.js';
import { MARK_KEY } from '../../stores/protocol.js';
import { within } from '../../support/countdown.js';
import type { Handle } from './handle.js';
import { lostError } from './hold.js';
import type { Scope } from './release-scope.js';
import { lazyResultError } from './run-body.js';
import type { CallServices } from './services.js';

const LONGEST_MEMORY = 400 * 86_400_000;
/** The mark gets this long to be read, even if the grant took all of the call's time, as on a fresh server. */
const TIME_TO_READ = 1000;
/** However short the lease, a mark is tried for long enough to outlast a failover. */
const LEAST_PATIENCE = 5000;

export function parseRemember(value: unknown = '24h'): number {
  return parseDuration('remember', value, { min: 1, max: LONGEST_MEMORY });
}

/**
 * Runs `body` under the lock of `handle`, unless a mark says that a call on its key has succeeded. The mark is a
 * record, which is read and written only while the lock is held. In a scope, it is written at the commit.
 */
export async function runOnce<T>(
  services: CallServices,
  handle: Handle,
  scope: Scope | undefined,
  body: LockedFunction<T>,
  remember: number,
): Promise<T> {
  const { call, keys } = handle;
  const name = MARK_KEY + keys[0];
  let result: T;
  let started = false;
  try {
    const pending = scope?.chain().some(({ atCommit }) => atCommit.has(name));
    const patience = Math.max(call.patienceAt(services.timers.now()), TIME_TO_READ);
    const marked = pending || (await within(services.timers, patience, isMarked(services, name, handle)));
    call.signal?.throwIfAborted();
    if (marked === true) {
      services.events.emit({ type: 'duplicate', ...call.facts() });
      throw new LockDuplicateError(keys);
    }
    if (marked === 'late' || !handle.held)
      throw LockUnavailableError.causedBy(new Error('it did not answer in time'), keys);
    started = true;
    result = await handle.run(async () => body(handle));
    const lazy = lazyResultError(result);
    if (lazy) throw lazy;
  } catch (error) {
    handle.dropMinHold();
    const ended = new Promise((resolve) => handle.end(resolve));
    // A store that is failing would hold the caller past its deadline.
    if (started || !(error instanceof LockUnavailableError)) await ended;
    throw error;
  }

  const mark = (): Promise<void> => writeMark(services, name, handle, remember);
  const decider = scope?.decider;
  if (decider?.open) decider.atCommit.set(name, mark);
  const marksNow = !decider || decider.state === 'committed';
  // The hold is confirmed beside the mark, so the caller need not wait for the release as well.
  const outcomes = await Promise.allSettled(marksNow ? [mark(), handle.confirm()] : [handle.release()]);
  handle.end(() => undefined);
  if (outcomes.every(({ status }) => status === 'fulfilled')) return result;
  throw lostError(keys, handle.loss ?? { reason: 'unrecorded' }, result);
}

async function isMarked(
  { keys: { transport } }: CallServices,
  key: string,
  { keys }: Handle,
): Promise<boolean> {
  const read = { type: 'advance', key, version: 0, value: '', ttl: 0 } as const;
  return (await transport.persist(() => transport.ask(read), keys)).version > 0;
}

/** The work is done, so the store gets a whole lease to come back. The lock keeps duplicates out meanwhile. */
async function writeMark(
  services: CallServices,
  key: string,
  { call, token }: Handle,
  ttl: number,
): Promise<void> {
  const { transport } = services.keys;
  const mark = { type: 'advance', key, version: 1, value: String(token), ttl, exclusive: true } as const;
  await transport
    .persist(
      () => transport.ask(mark),
      call.keys,
      services.timers.now() + Math.max(call.terms.lease, LEAST_PATIENCE),
    )
    .catch(() => {
      services.events.emit({ type: 'lost', token, reason: 'unrecorded', ...call.facts() });
      throw lostError(call.keys, { reason: 'unrecorded' });
    });
}
