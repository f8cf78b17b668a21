import { setMaxListeners } from 'node:events';
import type { Redis } from 'ioredis';
import { StoreError } from '../store.js';
import type { ClientFactory } from './client-factory.js';
import { explain, firstSuccess } from './failures.js';
import { withConnection } from './link.js';

/** Slots `from` to `to`, and the `host:port` of the nodes that serve them. */
export interface SlotRange {
  readonly from: number;
  readonly to: number;
  readonly primary: string;
  readonly replicas: readonly string[];
}

/** Asks a node who serves which slots. */
export async function readLayout(client: Redis): Promise<SlotRange[]> {
  const rows = await client.cluster('SLOTS').catch((error: unknown) => Promise.reject(explain(error, true)));
  if (rows.length === 0) throw new StoreError('the Cluster has no slots assigned', { untouched: true });
  return rows.map(([from, to, ...nodes]) => {
    const [primary, ...replicas] = nodes.map(([host, port]) =>
      completeAddress(`${host ?? ''}:${port}`, client),
    );
    return { from, to, primary: primary as string, replicas };
  });
}

/** A node that does not know its own host leaves it out, and means the one by which it was reached. */
export function completeAddress(address: string, client: Redis | undefined): string {
  return address.replace(/^\??(?=:\d+$)/, client?.options.host ?? '');
}

/** Asks several nodes at once on connections of their own, so that a dead one costs no time. */
export async function discoverLayout(
  nodes: readonly ClientFactory[],
  signal?: AbortSignal,
): Promise<SlotRange[]> {
  const done = new AbortController();
  setMaxListeners(0, done.signal);
  const abort = (): void => done.abort();
  signal?.addEventListener('abort', abort);
  try {
    return await firstSuccess(nodes.map((node) => withConnection(node, readLayout, done.signal)));
  } finally {
    signal?.removeEventListener('abort', abort);
    abort();
  }
}
