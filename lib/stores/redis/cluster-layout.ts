import type { Redis } from 'ioredis';
import { StoreError } from '../store.js';
import type { ClientFactory } from './client-factory.js';
import { explain, firstSuccess } from './failures.js';
import { Link } from './link.js';
import type { ClusterSeeds } from './source.js';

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
  const links = nodes.map((clients) => new Link(clients));
  const closeAll = (): void => links.forEach((link) => void link.close());
  signal?.addEventListener('abort', closeAll);
  try {
    return await firstSuccess(links.map(async (link) => readLayout(await link.open())));
  } finally {
    signal?.removeEventListener('abort', closeAll);
    closeAll();
  }
}

export function clientsAt(cluster: ClusterSeeds, address: string): ClientFactory {
  const colon = address.lastIndexOf(':');
  return cluster.node(address.slice(0, colon), Number(address.slice(colon + 1)));
}
