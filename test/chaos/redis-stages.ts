import { FaultProxy } from '../support/fault-proxy.js';
import type { RedisNode } from '../support/redis-node.js';
import { HOST } from '../support/redis-topology.js';
import { buildReleased } from '../support/released.js';
import { Replicated, Sentinels, Sharded } from '../support/topologies.js';
import { sleep, until } from '../support/wait.js';
import { clock, type FaultRecord, KEYS, LEASE } from './history.js';
import { type Faults, freeze, type Scene, type Stage } from './stage.js';

/** What stays on purpose: the job's records, a bound on the clock of a primary with replicas, whose turn it is to sweep, and the app's data. */
const STAYS = /^lock:\{%record:|^lock:(clock|sweep):|^cache:/;

const connectionNameOf = (index: number) => `chaos-worker-${index}`;
const serversOf = (nodes: RedisNode[]) => nodes.map(({ server }) => server);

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

/** What is the same for any set of Redis servers. */
function onNodes(nodes: RedisNode[]): Pick<Stage, 'links' | 'write' | 'leftovers'> {
  return {
    links: (index) => ({
      proxies: nodes.map(({ proxy }) => proxy),
      filter: ({ sent }) => index === undefined || sent.includes(connectionNameOf(index)),
    }),
    write: /evalsha/i,
    async leftovers() {
      const found = nodes.flatMap(({ client }) => [client.keys('*'), client.pubsub('CHANNELS', 'lock:*')]);
      return (await Promise.all(found))
        .flat()
        .map(String)
        .filter((name) => !STAYS.test(name));
    },
  };
}

function stageOf(topology: Replicated | Sharded, faults: Faults): Stage {
  return {
    ...onNodes(topology.nodes),
    settings: (index) => ({
      store: 'redis',
      source: { ...topology.redis, connectionName: connectionNameOf(index) },
    }),
    faults,
    mend: () => (topology.heal(), topology.settled()),
    stop: () => topology.stop(),
  };
}

function singleStage(topology: Replicated) {
  const { nodes } = topology;
  return stageOf(topology, {
    'restart-empty': (scene) => restartEmpty(nodes, scene),
    // The newcomer never knew the old server, and must keep out all the same.
    'restart-empty-and-a-worker': async (scene) => {
      const { crew, pick } = scene;
      const worker = pick(crew.workers.filter(({ life }) => !life.killed));
      worker.life.killed = true;
      await worker.child.kill();
      const newcomer = await crew.replace(worker, { waits: true });
      await newcomer.loaded;
      await restartEmpty(nodes, { ...scene, duration: 0 });
      newcomer.child.send({ type: 'go' });
    },
    'freeze-server': ({ duration }) => freeze(serversOf(nodes), duration),
    flushall: ({ record }) => wipe(record, 'command', () => nodes[0].client.flushall()),
  });
}

export async function single() {
  return singleStage(await Replicated.start({ proxied: true }));
}

/** One worker runs the released version, as in a rolling deploy. */
export async function rolling(): Promise<Stage> {
  const released = buildReleased();
  const stage = await single();
  return { ...stage, settings: (index) => ({ ...stage.settings(index), ...(index === 1 && { released }) }) };
}

/** A cache that is always full, and evicts the keys that have a TTL. */
export async function evicting(): Promise<Stage> {
  const args = ['--maxmemory', '6mb', '--maxmemory-policy', 'volatile-lru'];
  const topology = await Replicated.start({ proxied: true, args });
  const stage = singleStage(topology);
  const [node] = topology.nodes;
  const page = Buffer.alloc(100_000);
  let pages = 0;
  // It replaces all that the server can hold about twice within a lease.
  const filler = setInterval(() => {
    for (let count = 0; count < 5 && node.client.status !== 'reconnecting'; count++)
      node.client.set(`cache:${++pages}`, page, 'EX', 3600).catch(() => undefined);
  }, 50);
  const isEvicting = async () => Number((await node.info()).evicted_keys) > 0;
  await until(isEvicting, 60_000);
  return {
    ...stage,
    sweeps: true,
    mend: () => stage.mend().then(() => until(isEvicting, 60_000)),
    stop: () => (clearInterval(filler), stage.stop()),
  };
}

/** Resolves when a primary tells a waiter that the lock has passed to it, or after `patience`. Gives which. */
async function nextHandOver({ client }: RedisNode, strike: () => void, patience: number) {
  const spy = client.duplicate();
  spy.on('error', () => undefined);
  try {
    await spy.psubscribe('lock:*');
    strike();
    const heard = new Promise((resolve) =>
      spy.on('pmessage', (_pattern, _channel, hint) => /^(wake|granted) /.test(hint) && resolve(true)),
    );
    return await Promise.race([heard, sleep(patience, false)]);
  } finally {
    spy.disconnect();
  }
}

export async function sentinel(): Promise<Stage> {
  const topology = await Sentinels.start({ proxied: true });
  // Worker 0 has links of its own to the Sentinels, so that it can be left behind with a deposed primary.
  const links = await Promise.all(topology.sentinels.map(({ port }) => FaultProxy.start(port)));
  const rejoin = async ({ server }: RedisNode) =>
    server.resume('--replicaof', HOST, String((await topology.primary()).peerPort));
  const stage = stageOf(topology, {
    failover: () => topology.failover(),
    'freeze-primary': async ({ duration }) => freeze(serversOf([await topology.primary()]), duration * 2),
    'kill-primary': async () => {
      const primary = await topology.primary();
      await primary.server.kill();
      await topology.successorOf(primary);
      await rejoin(primary);
    },
    // The replicas never hear of the hand-over, so the waiter must not act on the hint.
    'failover-in-a-hand-over': async ({ record }) => {
      const primary = await topology.primary();
      // Tokens are the server's clock, which is this machine's.
      const nowAsToken = () => (Date.now() + 1) * 1000;
      let from: number;
      const isolate = () => (topology.isolate(primary), (from = nowAsToken()));
      for (let tries = 1; !(await nextHandOver(primary, isolate, 200)); tries++) {
        if (tries === 20) throw new Error('The primary never passed a lock on.');
        await stage.mend();
        await sleep(LEASE);
      }
      await sleep(20);
      record.unconfirmed = { from, to: nowAsToken() };
      await primary.server.kill();
      primary.peerProxy.cut();
      await topology.successorOf(primary);
      await rejoin(primary);
    },
    'freeze-replica': async ({ duration, pick }) => {
      const primary = await topology.primary();
      await freeze(serversOf([pick(topology.nodes.filter((node) => node !== primary))]), 6000 + duration);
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
    settings: (index) => {
      const ownLinks = index === 0 && {
        sentinels: links.map(({ port }) => ({ host: HOST, port })),
        updateSentinels: false,
      };
      return {
        store: 'redis',
        source: { ...topology.redis, ...ownLinks, connectionName: connectionNameOf(index) },
      };
    },
    mend: () => (links.forEach((link) => link.heal()), stage.mend()),
    stop: () => Promise.all([stage.stop(), ...links.map((link) => link.stop())]),
  };
}

export async function cluster() {
  const topology = await Sharded.start({ proxied: true, replicas: 1 });
  const slots = await Promise.all(KEYS.map((key) => topology.slotOf(`lock:{${key}}`)));
  const promotion = ([replica]: RedisNode[]) =>
    until(async () => (await replica.info()).role === 'master', 60_000);
  return stageOf(topology, {
    failover: ({ pick }) => topology.failover(pick(slots)),
    'freeze-primary': async ({ duration, pick }) =>
      freeze(serversOf([(await topology.shardOf(pick(slots))).primary]), duration * 2),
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

export async function redlock(): Promise<Stage> {
  const servers = await Promise.all(Array.from({ length: 5 }, () => Replicated.start({ proxied: true })));
  const nodes = servers.flatMap((server) => server.nodes);
  const some = (count: number, { pick }: Scene) => {
    const first = nodes.indexOf(pick(nodes));
    return [...nodes, ...nodes].slice(first, first + count);
  };
  return {
    ...onNodes(nodes),
    settings: (index) => ({
      store: 'redlock',
      source: servers.map(({ redis }) => ({ ...redis, connectionName: connectionNameOf(index) })),
    }),
    faults: {
      'restart-minority-empty': (scene) => restartEmpty(some(2, scene), scene),
      'restart-majority-empty': (scene) => restartEmpty(some(3, scene), scene),
      'freeze-minority': (scene) => freeze(serversOf(some(2, scene)), scene.duration),
      'freeze-majority': (scene) => freeze(serversOf(some(3, scene)), scene.duration),
    },
    mend: async () => servers.forEach((server) => server.heal()),
    stop: () => Promise.all(servers.map((server) => server.stop())),
  };
}
