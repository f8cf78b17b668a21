import type { Redis } from 'ioredis';
import type { ClientFactory } from './client-factory.js';
import { clientsAt, discoverLayout } from './cluster-layout.js';
import { explain } from './failures.js';
import { Link } from './link.js';
import { type ClusterSeeds, type RedisSource, resolveSource } from './source.js';

/**
 * Runs `visit` with a plain client for each primary behind `source`, and closes the clients afterwards.
 * Rejects if a Cluster cannot be found at all. No error holds a password.
 */
export async function visitPrimaries<T>(
  source: RedisSource,
  visit: (client: Redis) => Promise<T>,
): Promise<PromiseSettledResult<T>[]> {
  const { server, cluster } = resolveSource(source);
  const primaries = cluster ? await primariesOf(cluster) : [server];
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

async function primariesOf(cluster: ClusterSeeds): Promise<ClientFactory[]> {
  const addresses = new Set((await discoverLayout(cluster.seeds)).map(({ primary }) => primary));
  return [...addresses].map((address) => clientsAt(cluster, address));
}
