// All that we use of ioredis beyond its documented API.
// test/redis/ioredis-internals.spec.ts checks each function on every supported version.
import type { Socket } from 'node:net';
import type { Cluster, ClusterNode, Redis } from 'ioredis';
import { loadIoredis } from './ioredis.js';

let ioredis: ReturnType<typeof loadIoredis> | undefined;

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

/** `client.call`, less its flattening of `args`, which is the largest cost in this process of a script call. */
export function callFlat(client: Redis, name: string, args: string[]): Promise<unknown> {
  ioredis ??= loadIoredis();
  // A client from another copy of ioredis would need a Command from that copy.
  if (!(client instanceof ioredis.Redis)) return (client as Redis).call(name, args);
  const command = new ioredis.Command(name, [], { replyEncoding: 'utf8' });
  command.args = args;
  return client.sendCommand(command) as Promise<unknown>;
}

/** The nodes that the app gave to its `Cluster`. `nodes()` is empty until that has connected. */
export function startupNodesOf(cluster: Cluster): ClusterNode[] {
  return (cluster as unknown as { startupNodes: ClusterNode[] }).startupNodes;
}
