import { parseDuration } from '../../duration.js';
import { LockUsageError } from '../../errors.js';
import type { HandOffOptions } from '../../lock.js';
import { checkOptionNames } from '../../option-checks.js';
import { MIN_LEASE, READ } from '../../stores/protocol.js';
import { modeOf } from '../../terms.js';
import type { Loss } from '../keys/confirmations.js';
import type { Call } from './call.js';
import type { EnteredLock } from './frame.js';
import { lostError } from './hold.js';
import type { CallServices } from './services.js';
import { writeTicket } from './ticket.js';

/** Ends `lock`, has the store keep its keys taken, and gives the ticket for them. */
export async function handOff(
  { store, keys, timers, events }: CallServices,
  call: Call,
  lock: EnteredLock,
  options: HandOffOptions,
): Promise<string> {
  checkOptionNames('handOff', options, ['ttl']);
  const ttl = parseDuration('ttl', options.ttl, { min: MIN_LEASE });
  const { permits, fair } = call.terms;
  const objection = store.whyUnsupported?.({ mode: modeOf(permits), fair, handOff: true }) ?? whyShared(lock);
  if (objection) throw new LockUsageError(objection);
  if (!lock.held) {
    await lock.release();
    throw lostError(call.keys, lock.loss as Loss);
  }

  const grants = new Map(lock.holds.map(({ grant }) => [grant.key, grant.id]));
  // The grants end first, so that the release of the holds neither frees them nor passes them on.
  const outcomes = await Promise.allSettled([
    ...lock.holds.map(({ grant }) => grant.handOff(ttl)),
    lock.release(),
  ]);
  const problem = outcomes.find((outcome) => outcome.status === 'rejected');
  if (problem) {
    // Nobody will get a ticket, so no key may stay taken for the whole ttl.
    for (const [key, id] of grants) keys.transport.giveBack({ type: 'revoke', key, id }, timers.now() + ttl);
    throw problem.reason;
  }
  events.emit({ type: 'handed-off', token: lock.token, ttl, ...call.facts() });
  return writeTicket({ permits, grants });
}

function whyShared({ holds }: EnteredLock): string | undefined {
  if (holds.some(({ permits }) => permits === READ))
    return 'A read lock cannot be handed off, because readers share it.';
  if (!holds.some(({ parent, grant }) => parent || grant.holds > 1)) return undefined;
  return (
    'This lock cannot be handed off while another call or a transaction of this process holds it too. Hand off ' +
    'the outermost lock after its nested calls have ended. In a transaction, take it with keepUntilCommit: false.'
  );
}
