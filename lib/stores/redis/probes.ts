// What a new connection finds out by trying, before any lock depends on it.
import type { Redis } from 'ioredis';
import type { Inspect } from '../operations.js';
import { StoreError } from '../store.js';
import { ignoreReply, isReply } from './failures.js';
import type { Script } from './script.js';
import { ServerFacts } from './server-facts.js';

/** Enough keys that nearly every shard has one. */
export const PROBES: readonly Inspect[] = Array.from({ length: 32 }, (_, index) => ({
  type: 'inspect',
  key: `ping-${index}`,
}));

/** Reads INFO, and tells a server that hangs up on that command from one that is down. */
export async function readFirstFacts(client: Redis): Promise<ServerFacts | undefined> {
  await client.ping().catch(ignoreReply);
  try {
    return await ServerFacts.read(client);
  } catch (error) {
    if (isReply(error)) throw error;
    throw new StoreError(
      'The server answered PING, but not INFO. A proxy that hangs up on INFO, such as twemproxy, cannot ' +
        'hold locks safely: give the address of Redis itself.',
      { untouched: true },
    );
  }
}

/** Whether the server is a node of a Cluster. */
export async function isClusterNode(client: Redis, facts: ServerFacts | undefined): Promise<boolean> {
  return facts ? facts.isCluster : Boolean((await client.cluster('SLOTS').catch(ignoreReply))?.length);
}

/** Whether a script may have keys of several slots. Each sharding proxy refuses that in words of its own. */
export async function takesSeveralSlots(client: Redis, script: Script): Promise<boolean> {
  if (await script.run(client, PROBES).catch(ignoreReply)) return true;
  await script.run(client, PROBES.slice(0, 1));
  // The first refusal may have had a cause that has passed.
  return Boolean(await script.run(client, PROBES).catch(ignoreReply));
}

/**
 * A node refuses all keys for some seconds after it starts, which must not use up the grace. It also does when it is
 * cut off from the others, which is an idle holder's only sign that a replica is taking over.
 */
export async function expectClusterUp(client: Redis, script: Script, probe: Inspect): Promise<void> {
  await script.run(client, [probe]).catch((error: Error) => {
    if (error.message.startsWith('CLUSTERDOWN The cluster is down')) throw error;
  });
}
