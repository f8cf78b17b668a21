import { STORE_TIMEOUT } from '../protocol.js';
import { StoreError } from '../store.js';
import { ownKey } from './own-keys.js';
import type { Server } from './server.js';

/**
 * Finds one server under two names, which would vote twice. Each server gets a short-lived record of its number, and
 * answers with the number that it got first.
 */
export class DuplicateCheck {
  /** Set for good once two servers turn out to be one. */
  refusal: StoreError | undefined;
  private readonly failed: Server[] = [];

  constructor(private readonly client: string) {}

  check(server: Server): void {
    const value = String(server.index + 1);
    const key = ownKey(this.client);
    server.send({ type: 'advance', key, version: 1, value, ttl: STORE_TIMEOUT }, (record) => {
      if (!record) {
        if (!this.failed.includes(server)) this.failed.push(server);
      } else if (record.value !== value) {
        this.refusal ??= new StoreError(sameServer(Number(record.value), server.index + 1), {
          permanent: true,
        });
      }
    });
  }

  /** Repeats the checks that have failed, ahead of the next operations. */
  retry(): void {
    if (this.failed.length > 0) for (const server of this.failed.splice(0)) this.check(server);
  }
}

export function sameServer(...numbers: [number, number]): string {
  return (
    `RedlockStore's servers ${Math.min(...numbers)} and ${Math.max(...numbers)} are the same Redis, ` +
    'which would vote twice. List independent servers, each once.'
  );
}
