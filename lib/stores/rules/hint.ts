import type { StoreListener } from '../store.js';

/** News for the client that owns `id`. Each type is the method of `StoreListener` with that name. */
export type Hint =
  { type: 'wake' | 'revoked'; id: string } | { type: 'granted'; id: string; token: number; askedAt: number };

const TEXT = /^(?:(wake|revoked) (\S+)|granted (\S+) (\d+) (\d+)) (.*)$/s;

/**
 * Passes a hint to its listener. `isProof` says whether the store would stand by a grant that it has only hinted
 * at. If not, the request is woken, and gets the grant in a reply.
 */
export function deliverHint(listener: StoreListener, key: string, hint: Hint, isProof: boolean): void {
  if (hint.type === 'revoked') listener.revoked(key);
  else if (hint.type === 'granted' && isProof && listener.granted) {
    listener.granted(key, hint.id, hint.token, hint.askedAt);
  } else listener.wake(key, hint.id);
}

/** The hint as a message. `name` is the lock's name in the store. */
export function encodeHint(hint: Hint, name: string): string {
  const grant = hint.type === 'granted' ? ` ${hint.token} ${hint.askedAt}` : '';
  return `${hint.type} ${hint.id}${grant} ${name}`;
}

/** The reverse of `encodeHint`. Gives nothing for any other message. */
export function parseHint(message: string): { hint: Hint; name: string } | undefined {
  const [, type, id, grantedId, token, askedAt, name] = TEXT.exec(message) ?? [];
  if (name === undefined) return undefined;
  const hint: Hint = grantedId
    ? { type: 'granted', id: grantedId, token: Number(token), askedAt: Number(askedAt) }
    : { type: type as 'wake' | 'revoked', id: id as string };
  return { hint, name };
}
