import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Inbox } from '../consensus/backend.js';
import type { Gateway } from './gateway.js';

const RETRY_DELAY = 500;

interface WatchMessage {
  result?: { created?: boolean; canceled?: boolean; events?: { kv: { value?: string } }[] };
}

/** Passes on what is written to `key` (in base64) until `signal` aborts, and watches again after any failure. */
export async function watchInbox(
  gateway: Gateway,
  key: string,
  inbox: Inbox,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    await watchOnce(gateway, key, inbox).catch(() => undefined);
    if (!signal.aborted) inbox.watched(false);
    await sleep(RETRY_DELAY, undefined, { signal, ref: false }).catch(() => undefined);
  }
}

async function watchOnce(gateway: Gateway, key: string, inbox: Inbox): Promise<void> {
  const input = await gateway.stream('watch', { create_request: { key } });
  try {
    for await (const line of createInterface({ input })) {
      const { result } = JSON.parse(line) as WatchMessage;
      if (!result || result.canceled) return;
      if (result.created) inbox.watched(true);
      for (const { kv } of result.events ?? []) {
        if (kv.value) inbox.received(Buffer.from(kv.value, 'base64').toString());
      }
    }
  } finally {
    input.on('error', () => undefined).destroy();
  }
}
