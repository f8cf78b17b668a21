import type { Redis } from 'ioredis';
import type { ClientFactory } from './client-factory.js';
import { discoverLayout } from './cluster-layout.js';
import { withConnection } from './link.js';
import { isClusterNode, readFirstFacts } from './probes.js';
import { Sentinels } from './sentinels.js';
import { type ClusterSeeds, type RedisSource, resolveSource } from './source.js';

type Visit<T> = (client: Redis) => Promise<T>;

/**
 * Runs `visit` with a plain client for each primary behind `source`, and closes the clients afterwards.
 * Rejects if a Cluster cannot be found at all. No error holds a password.
 */
export function visitPrimaries<T>(source: RedisSource, visit: Visit<T>): Promise<PromiseSettledResult<T>[]> {
  const { server, cluster } = resolveSource(source);
  return cluster ? visitCluster(cluster, visit) : visitAddress(server, visit);
}

async function visitAddress<T>(server: ClientFactory, visit: Visit<T>): Promise<PromiseSettledResult<T>[]> {
  const sentinels = Sentinels.of(server);
  const [outcome] = await Promise.allSettled([
    withConnection(sentinels ?? server, async (client) =>
      (await isClusterNode(client, await readFirstFacts(client)))
        ? undefined
        : { value: await visit(client) },
    ),
  ]);
  await sentinels?.close();
  if (outcome.status === 'rejected') return [outcome];
  return outcome.value ? [{ status: 'fulfilled', ...outcome.value }] : visitCluster([server], visit);
}

async function visitCluster<T>(seeds: ClusterSeeds, visit: Visit<T>): Promise<PromiseSettledResult<T>[]> {
  const addresses = new Set((await discoverLayout(seeds)).map(({ primary }) => primary));
  return Promise.allSettled([...addresses].map((address) => withConnection(seeds[0].at(address), visit)));
}
