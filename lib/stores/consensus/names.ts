import { createHash } from 'node:crypto';
import type { DocumentKind } from '../document/document.js';
import { MARK_KEY } from '../protocol.js';

/** The name of the metadata, which is the one permanent entry of a prefix. */
export const METADATA = 'ledger';

/** How the names of each kind start. */
export const LOCKS = 'lock:';
export const RECORDS = 'record:';
export const PRIORITIES = 'priority:';
/** RunOnce's records can be millions, so their names go on with one of 256 groups: `mark:<group>:<key>`. */
export const MARKS = 'mark:';
export const MARK_GROUP_LENGTH = `${MARKS}00:`.length;

/** Text as one part of a path: no slash, dot or character that ZooKeeper refuses. Prefixes stay prefixes. */
export function escapeName(text: string): string {
  return encodeURIComponent(text.toWellFormed()).replaceAll('.', '%2E').replaceAll('%3A', ':');
}

export function documentName(kind: DocumentKind, key: string): string {
  const name = escapeName(key);
  if (kind === 'lock') return LOCKS + name;
  if (!key.startsWith(MARK_KEY)) return RECORDS + name;
  return `${MARKS}${createHash('sha256').update(name).digest('hex').slice(0, 2)}:${name}`;
}

/** How the names of the documents whose keys start with `keyPrefix` may start. */
export function nameStarts(kind: DocumentKind, keyPrefix: string): string[] {
  if (kind === 'lock') return [LOCKS + escapeName(keyPrefix)];
  const hasMarks = keyPrefix.startsWith(MARK_KEY) || MARK_KEY.startsWith(keyPrefix);
  return [RECORDS + escapeName(keyPrefix), ...(hasMarks ? [MARKS] : [])];
}

export function keyOf(name: string): string {
  return decodeURIComponent(name.slice(name.startsWith(MARKS) ? MARK_GROUP_LENGTH : name.indexOf(':') + 1));
}

export function inboxName(client: string): string {
  return `inbox:${client}`;
}
