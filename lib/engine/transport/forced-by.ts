// A lock's state does not say who revoked a grant. So `forceRelease` first leaves a short-lived record that does.
import { hostname } from 'node:os';
import { STORE_TIMEOUT } from '../../stores/protocol.js';
import { within } from '../../support/countdown.js';
import type { Transport } from './transport.js';

/** A holder hears of its loss at most this much later, for the sake of a better message. */
const LOOKUP_TIMEOUT = 200;

/** Notes that this host is about to revoke the grant `id`. A failure only makes the holder's message vaguer. */
export async function noteForcedBy(transport: Transport, id: string, remaining: number): Promise<void> {
  const ttl = Math.ceil(remaining) + STORE_TIMEOUT;
  await transport
    .ask({ type: 'advance', key: `forced:${id}`, version: 1, value: hostname(), ttl })
    .catch(() => undefined);
}

/** The host that revoked the grant `id`, if that is known. */
export async function readForcedBy(transport: Transport, id: string): Promise<string | undefined> {
  const reading = transport.ask({ type: 'advance', key: `forced:${id}`, version: 0, value: '', ttl: 0 });
  const record = await within(transport.timers, LOOKUP_TIMEOUT, reading).catch(() => undefined);
  return typeof record === 'object' && record.version > 0 ? record.value : undefined;
}
