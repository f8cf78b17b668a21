import type { Redis } from 'ioredis';
import type { StoreContext } from '../store.js';
import type { ClientFactory } from './client-factory.js';
import { isWithheld } from './failures.js';
import { Link } from './link.js';
import type { Script } from './script.js';

/** Heartbeats between tries at a channel that was denied. */
const RETRY_DENIED = 30;

/** Listens on this client's one channel, however many keys it waits for. */
export function listenForHints(clients: ClientFactory, script: Script, context: StoreContext): Link {
  const { names, dialect } = script;
  const { listener } = context;
  let retryIn = Infinity;

  async function subscribe(client: Redis): Promise<void> {
    try {
      client.removeAllListeners('pmessage');
      await client.subscribe(names.channelPrefix + context.client);
      retryIn = Infinity;
      await dialect.listen?.(client, names, context);
    } catch (error) {
      // Waiters manage without hints, and another connection would be denied too.
      if (!isWithheld(error)) throw error;
      retryIn = RETRY_DENIED;
    }
    listener.resumed();
  }

  function hear(_channel: string, message: string): void {
    const [, type, id, name] = /^(wake|revoked) (\S+) (.*)$/s.exec(message) ?? [];
    const key = name === undefined ? undefined : names.key('lock', name);
    if (key !== undefined) listener[type as 'wake' | 'revoked'](key, id as string);
  }

  const link = new Link(clients, {
    prepare: (client) => subscribe(client.on('message', hear)),
    heartbeat: (client) => (--retryIn <= 0 ? subscribe(client) : client.ping()),
  });
  link.start();
  return link;
}
