import { execFileSync } from 'node:child_process';
import { FaultProxy } from './fault-proxy.js';
import { RedisNode } from './redis-node.js';
import { HOST, PATIENCE, type Shape, Topology } from './redis-topology.js';
import { freePort } from './server-process.js';
import { until } from './wait.js';

/** A Redis Cluster that fails a primary over once it has been gone for `downAfter`. */
export class Sharded extends Topology {
  private shards: number;
  private readonly ids = new Map<RedisNode, string>();

  static async start({
    shards = 3,
    replicas = 0,
    downAfter = 1500,
    args = [],
    ...launch
  }: Shape & { shards?: number; downAfter?: number } = {}) {
    const topology = Object.assign(new Sharded(), { shards });
    const busPorts = new Map<RedisNode, number>();
    // Before Redis 7 the bus is always 10,000 ports above the server.
    const fixedBus = launch.program && / v=6\./.test(String(execFileSync(launch.program, ['--version'])));
    const clusterArgs = async (node: RedisNode) => {
      const bus = await freePort();
      if (launch.proxied) (node.busProxy ??= await FaultProxy.start()).targetPort = bus;
      busPorts.set(node, node.busProxy?.port ?? bus);
      const settings = {
        enabled: 'yes',
        ...(!fixedBus && { port: bus }),
        'node-timeout': downAfter,
        'require-full-coverage': 'no',
        'replica-validity-factor': 0,
        'allow-replica-migration': 'no',
        ...(launch.proxied && {
          'announce-ip': HOST,
          'announce-port': node.peerProxy.port,
          'announce-bus-port': node.busProxy.port,
        }),
      };
      return [
        ...Object.entries(settings).flatMap(([name, value]) => [`--cluster-${name}`, String(value)]),
        ...args,
      ];
    };
    const nodes = (topology.nodes = await Promise.all(
      Array.from({ length: shards * (1 + replicas) }, () => RedisNode.start(launch, clusterArgs)),
    ));
    const firstSlot = (shard: number) => Math.floor((16_384 * shard) / shards);
    for (const [index, node] of nodes.entries()) {
      topology.ids.set(node, await node.client.cluster('MYID'));
      await node.client.cluster('SET-CONFIG-EPOCH', index + 1);
      if (fixedBus) busPorts.set(node, node.port + 10_000);
      const slots = Array.from(
        { length: firstSlot(index + 1) - firstSlot(index) },
        (_, at) => firstSlot(index) + at,
      );
      if (index < shards) await node.client.cluster('ADDSLOTS', slots);
      for (const other of nodes.slice(0, index))
        await node.client.cluster('MEET', HOST, other.peerPort, busPorts.get(other));
    }
    for (const [index, { client }] of nodes.slice(shards).entries()) {
      await until(
        () => client.cluster('REPLICATE', topology.ids.get(nodes[index % shards])).catch(() => false),
        PATIENCE,
      );
    }
    await topology.settled();
    // A node serves no keys for its first 2 s, and its grace begins after those.
    await topology.pastGrace(5);
    return topology;
  }

  /** For `new Cluster(seeds, { natMap })`. */
  get seeds() {
    return this.nodes.map(({ port }) => ({ host: HOST, port }));
  }

  /** For the `redis` option. It survives JSON, to reach a child process. */
  get redis() {
    return { cluster: this.seeds, natMap: this.natMap };
  }

  /** The slot of a Redis key, such as `lock:{name}`. */
  slotOf(name: string) {
    return this.nodes.find(({ server }) => server.running).client.cluster('KEYSLOT', name);
  }

  /** The primary of a slot and its replicas, as `witness` sees them. */
  async shardOf(slot: number, witness = this.nodes.find(({ server }) => server.running)) {
    const [, , ...members] = (await witness.client.cluster('SLOTS')).find(
      ([from, to]) => from <= slot && slot <= to,
    );
    const [primary, ...replicas] = members.map(([, port]) =>
      this.nodes.find((node) => node.peerPort === port),
    );
    return { primary, replicas };
  }

  /** Waits until every server is up and all agree on who serves what. */
  async settled() {
    const viewOf = async ({ client }: RedisNode) => {
      const [info, lines] = await Promise.all([
        client.cluster('INFO'),
        client.cluster('NODES') as Promise<string>,
      ]);
      const members = lines
        .trim()
        .split('\n')
        .map((line) => line.split(' '));
      const view = members.map(([id, , , primary, , , , , ...slots]) => [id, primary, slots].join()).sort();
      const listed = new Set(
        (await client.cluster('SLOTS')).flatMap((range) => range.slice(2).map((member) => member[1])),
      );
      return (
        listed.size === this.nodes.length &&
        info.includes('cluster_state:ok') &&
        !/fail|handshake/.test(lines) &&
        view.join()
      );
    };
    await until(async () => {
      if (!(await this.replicated(this.shards))) return false;
      const views = await Promise.all(this.nodes.map(viewOf));
      return views.every((view) => view && view === views[0]);
    }, PATIENCE);
  }

  /** Has a replica take over from the primary of `slot` while that is well. Gives the new primary. */
  async failover(slot = 0) {
    const [replica] = (await this.shardOf(slot)).replicas;
    await replica.client.cluster('FAILOVER');
    await until(async () => (await replica.info()).role === 'master', PATIENCE);
    return replica;
  }

  /** Moves a slot as resharding does. `halfway` runs when the first of its keys has moved. */
  async moveSlot(slot: number, to: RedisNode, halfway?: () => unknown) {
    const from = (await this.shardOf(slot, to)).primary;
    if (from === to) return;
    const move = async (count: number) => {
      const keys = await from.client.cluster('GETKEYSINSLOT', slot, count);
      if (keys.length > 0)
        await from.client.call('migrate', HOST, to.server.port, '', 0, 5000, 'keys', ...keys);
      return keys.length;
    };
    await to.client.cluster('SETSLOT', slot, 'IMPORTING', this.ids.get(from));
    await from.client.cluster('SETSLOT', slot, 'MIGRATING', this.ids.get(to));
    await move(1);
    await halfway?.();
    while (await move(100));
    for (const node of new Set([to, from, ...this.nodes])) {
      if ((await node.info()).role === 'master')
        await node.client.cluster('SETSLOT', slot, 'NODE', this.ids.get(to));
    }
  }

  /** Cuts `node` off from the other servers, until `heal()`. Lock clients still reach it. */
  isolate(node: RedisNode) {
    node.peerProxy.silence();
    node.busProxy.silence();
    // A message on the bus starts with a header of 40 bytes, then names its sender.
    for (const { busProxy } of this.nodes)
      busProxy.silence(({ sent }) => sent.startsWith(this.ids.get(node), 40));
  }
}
