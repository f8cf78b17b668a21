// All that we read of ioredis beyond its documented API. Nothing is changed.
// test/redis/ioredis-internals.spec.ts checks each function on every supported version.
import type { Socket } from 'node:net';
import type { Cluster, ClusterNode, Redis } from 'ioredis';

/** The client's socket. It has none until a moment after `connect`. */
export function socketOf(client: Redis): Socket | undefined {
  return client.stream;
}

/** Whether a command has been sent and not answered. */
export function awaitsReply(client: Redis): boolean {
  return client.commandQueue.length > 0;
}

/** The database that the client uses now, which `select` may have changed. */
export function databaseOf(client: Redis): number {
  return client.condition?.select ?? client.options.db ?? 0;
}

/** The nodes that the app gave to its `Cluster`. `nodes()` is empty until that has connected. */
export function startupNodesOf(cluster: Cluster): ClusterNode[] {
  return (cluster as unknown as { startupNodes: ClusterNode[] }).startupNodes;
}
