// A ticket is "lock1." and then, in base64url, the JSON array [permits, [[key, id of the grant], ...]].
import { LockUsageError } from '../../errors.js';
import { normalizeKeys } from '../../keys.js';
import { MAX_PERMITS } from '../../terms.js';

/** What was handed off. */
export interface Ticket {
  readonly permits: number;
  /** The id of the grant on each key, in the order of the keys. */
  readonly grants: ReadonlyMap<string, string>;
}

const PREFIX = 'lock1.';
const GRANT_ID = /^[\w-]{1,64}\.\d{1,16}$/;
/** Above the ticket for the most keys of the greatest length, each character escaped. */
const MAX_LENGTH = 10_000_000;

export function writeTicket({ permits, grants }: Ticket): string {
  return PREFIX + Buffer.from(JSON.stringify([permits, [...grants]])).toString('base64url');
}

export function readTicket(text: unknown): Ticket {
  const ticket = typeof text === 'string' && text.length <= MAX_LENGTH ? parse(text.trim()) : undefined;
  if (ticket) return ticket;
  throw new LockUsageError(
    'This is not a lock ticket. Pass resume the whole text that handOff gave, unchanged.',
  );
}

function parse(text: string): Ticket | undefined {
  try {
    const json = Buffer.from(text.slice(PREFIX.length), 'base64url').toString();
    const [permits, entries] = JSON.parse(json) as [number, [string, string][]];
    const ids = new Map(entries);
    const grants = new Map(normalizeKeys([...ids.keys()]).map((key) => [key, String(ids.get(key))]));
    const valid =
      Number.isInteger(permits) &&
      permits >= 1 &&
      permits <= MAX_PERMITS &&
      [...grants.values()].every((id) => GRANT_ID.test(id));
    // Writing it again shows that nothing was added, left out or reordered.
    return valid && writeTicket({ permits, grants }) === text ? { permits, grants } : undefined;
  } catch {
    return undefined;
  }
}
