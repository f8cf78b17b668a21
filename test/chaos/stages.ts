import { FaultProxy } from '../support/fault-proxy.js';
import type { RedisNode } from '../support/redis-node.js';
import { HOST } from '../support/redis-topology.js';
import { Replicated, Sentinels, Sharded } from '../support/topologies.js';
import { sleep, until } from '../support/wait.js';
import type { Crew } from './crew.js';
import { clock, type FaultRecord, KEYS, LEASE } from './history.js';

/** What a fault is given: `pick` and `duration` come from the seed. */
export interface Scene {
  stage: Stage;
  crew: Crew;
  record: FaultRecord;
  duration: number;
  pick<T>(choices: readonly T[]): T;
}

/** Each does its damage, and returns once the processes that it ended run again. Links are healed for it. */
export type Faults = Record<string, (scene: Scene) => Promise<unknown>>;

/** Real servers behind fault proxies, and the faults that are particular to them. */
export interface Stage {
  nodes: RedisNode[];
  /** For the worker with this index, whose connections carry `connectionName`. */
  settings(index: number, connectionName: string): object;
  faults: Faults;
  /** Heals every link, and waits until every server is in its place. */
  mend(): Promise<unknown>;
  stop(): Promise<unknown>;
}

async function freeze(nodes: RedisNode[], duration: number) {
  for (const { server } of nodes) server.signal('SIGSTOP');
  await sleep(duration);
  for (const { server } of nodes) server.signal('SIGCONT');
}

async function wipe(record: FaultRecord, by: FaultRecord['wipe']['by'], act: () => Promise<unknown>) {
  const from = clock();
  await act();
  record.wipe = { by, from, to: clock() };
}

async function restartEmpty(nodes: RedisNode[], { record, duration, pick }: Scene) {
  await wipe(record, 'restart', () => Promise.all(nodes.map(({ server }) => server.kill())));
  await sleep(pick([0, duration]));
  await Promise.all(nodes.map(({ server }) => server.resume()));
}

function stageOf(topology: Replicated | Sharded, faults: Faults): Stage {
  return {
    nodes: topology.nodes,
    settings: (_index, connectionName) => ({ redis: { ...topology.redis, connectionName } }),
    faults,
    mend: () => (topology.heal(), topology.settled()),
    stop: () => topology.stop(),
  };
}

async function single() {
  const topology = await Replicated.start({ proxied: true });
  const { nodes } = topology;
  return stageOf(topology, {
    'restart-empty': (scene) => restartEmpty(nodes, scene),
    'freeze-server': ({ duration }) => freeze(nodes, duration),
    flushall: ({ record }) => wipe(record, 'command', () => nodes[0].client.flushall()),
  });
}

async function sentinel(): Promise<Stage> {
  const topology = await Sentinels.start({ proxied: true });
  // Worker 0 has links of its own to the Sentinels, so that it can be left behind with a deposed primary.
  const links = await Promise.all(topology.sentinels.map(({ port }) => FaultProxy.start(port)));
  const rejoin = async ({ server }: RedisNode) =>
    server.resume('--replicaof', HOST, String((await topology.primary()).peerPort));
  const stage = stageOf(topology, {
    failover: () => topology.failover(),
    'freeze-primary': async ({ duration }) => freeze([await topology.primary()], duration * 2),
    'kill-primary': async () => {
      const primary = await topology.primary();
      await primary.server.kill();
      await topology.successorOf(primary);
      await rejoin(primary);
    },
    'restart-primary-empty': async ({ record }) => {
      const { server } = await topology.primary();
      await wipe(record, 'restart', () => server.kill());
      await server.resume('--replicaof', 'no', 'one');
    },
    'restart-replica': async ({ duration, pick }) => {
      const primary = await topology.primary();
      const replica = pick(topology.nodes.filter((node) => node !== primary));
      await replica.server.kill();
      await sleep(duration);
      await rejoin(replica);
    },
    'partition-primary-with-a-worker': async ({ duration }) => {
      const primary = await topology.primary();
      for (const link of links) link.silence();
      topology.isolate(primary);
      await topology.successorOf(primary);
      await sleep(4 * LEASE + duration);
    },
  });
  return {
    ...stage,
    settings: (index, connectionName) => {
      const ownLinks = index === 0 && {
        sentinels: links.map(({ port }) => ({ host: HOST, port })),
        updateSentinels: false,
      };
      return { redis: { ...topology.redis, ...ownLinks, connectionName } };
    },
    mend: () => (links.forEach((link) => link.heal()), stage.mend()),
    stop: () => Promise.all([stage.stop(), ...links.map((link) => link.stop())]),
  };
}

async function cluster() {
  const topology = await Sharded.start({ proxied: true, replicas: 1 });
  const slots = await Promise.all(KEYS.map((key) => topology.slotOf(`lock:{${key}}`)));
  const promotion = ([replica]: RedisNode[]) =>
    until(async () => (await replica.info()).role === 'master', 60_000);
  return stageOf(topology, {
    failover: ({ pick }) => topology.failover(pick(slots)),
    'freeze-primary': async ({ duration, pick }) =>
      freeze([(await topology.shardOf(pick(slots))).primary], duration * 2),
    'kill-primary': async ({ pick }) => {
      const { primary, replicas } = await topology.shardOf(pick(slots));
      await primary.server.kill();
      await promotion(replicas);
      await primary.server.resume();
    },
    'partition-primary': async ({ duration, pick }) => {
      const { primary, replicas } = await topology.shardOf(pick(slots));
      topology.isolate(primary);
      await promotion(replicas);
      await sleep(duration);
    },
    'move-slot': async ({ duration, pick }) => {
      const slot = pick(slots);
      const shards = await Promise.all([0, 8000, 16_383].map((each) => topology.shardOf(each)));
      const { primary: from } = await topology.shardOf(slot);
      const to = pick(shards.map(({ primary }) => primary).filter((node) => node !== from));
      await topology.moveSlot(slot, to, () => sleep(duration / 4));
    },
  });
}

async function redlock(): Promise<Stage> {
  const servers = await Promise.all(Array.from({ length: 5 }, () => Replicated.start({ proxied: true })));
  const nodes = servers.flatMap((server) => server.nodes);
  const some = (count: number, { pick }: Scene) => {
    const first = nodes.indexOf(pick(nodes));
    return [...nodes, ...nodes].slice(first, first + count);
  };
  return {
    nodes,
    settings: (_index, connectionName) => ({
      redlock: servers.map(({ redis }) => ({ ...redis, connectionName })),
    }),
    faults: {
      'restart-minority-empty': (scene) => restartEmpty(some(2, scene), scene),
      'restart-majority-empty': (scene) => restartEmpty(some(3, scene), scene),
      'freeze-minority': (scene) => freeze(some(2, scene), scene.duration),
      'freeze-majority': (scene) => freeze(some(3, scene), scene.duration),
    },
    mend: async () => servers.forEach((server) => server.heal()),
    stop: () => Promise.all(servers.map((server) => server.stop())),
  };
}

export const STAGES = { single, sentinel, cluster, redlock };
