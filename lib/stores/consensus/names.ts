import type { DocumentKind } from '../document/document.js';

/** The one permanent entry of a prefix. */
export const LEDGER = 'ledger';

/** Text as one part of a path: no slash, dot or character that ZooKeeper refuses. Prefixes stay prefixes. */
export function escapeName(text: string): string {
  return encodeURIComponent(text.toWellFormed()).replaceAll('.', '%2E').replaceAll('%3A', ':');
}

export function documentName(kind: DocumentKind, key: string): string {
  return `${kind}:${escapeName(key)}`;
}

export function keyOf(name: string): string {
  return decodeURIComponent(name.slice(name.indexOf(':') + 1));
}

export function inboxName(client: string): string {
  return `inbox:${client}`;
}
