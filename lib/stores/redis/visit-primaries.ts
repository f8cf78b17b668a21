import type { Redis } from 'ioredis';
import { clientsAt, discoverLayout } from './cluster-layout.js';
import { explain } from './failures.js';
import { Link } from './link.js';
import { type RedisSource, resolveSource } from './source.js';

/**
 * Runs `visit` with a plain client for each primary behind `source`, and closes the clients afterwards.
 * Rejects if a Cluster cannot be found at all. No error holds a password.
 */
export async function visitPrimaries<T>(
  source: RedisSource,
  visit: (client: Redis) => Promise<T>,
): Promise<PromiseSettledResult<T>[]> {
  const { server, cluster } = resolveSource(source);
  const addresses = cluster && new Set((await discoverLayout(cluster.seeds)).map(({ primary }) => primary));
  const primaries = cluster ? [...(addresses ?? [])].map((address) => clientsAt(cluster, address)) : [server];
  return Promise.allSettled(
    primaries.map(async (clients) => {
      const link = new Link(clients);
      try {
        return await visit(await link.open());
      } catch (error) {
        throw explain(error);
      } finally {
        await link.close();
      }
    }),
  );
}
