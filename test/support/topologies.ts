import { RedisNode } from './redis-node.js';
import { RedisServer } from './redis-server.js';
import { HOST, PATIENCE, type Shape, Topology } from './redis-topology.js';
import { until } from './wait.js';

export { Sharded } from './redis-cluster.js';

/** A primary, `nodes[0]`, with replicas or without. */
export class Replicated extends Topology {
  static async start(shape: Shape = {}) {
    const topology = new Replicated();
    await topology.startNodes(shape);
    await topology.pastGrace();
    return topology;
  }

  /** For the `redis` option. It survives JSON, to reach a child process. */
  get redis(): object {
    return { host: HOST, port: this.nodes[0].port };
  }

  async primary() {
    return this.nodes[0];
  }

  /** Waits until every server is up and in its place. */
  async settled() {
    await until(() => this.replicated(1), PATIENCE);
  }

  /** Cuts `node` off from the servers that connect to it, until `heal()`. Lock clients still reach it. */
  isolate(node: RedisNode) {
    node.peerProxy.silence();
  }

  protected async startNodes({ replicas = 0, args = [], ...launch }: Shape) {
    const primary = await RedisNode.start(launch, () => args);
    const follow = () => [...args, '--replicaof', HOST, String(primary.peerPort)];
    const others = await Promise.all(Array.from({ length: replicas }, () => RedisNode.start(launch, follow)));
    this.nodes = [primary, ...others];
    await until(() => this.replicated(1), PATIENCE);
  }
}

/** A primary and its replicas, watched by Sentinels that fail over once it has been gone for `downAfter`. */
export class Sentinels extends Replicated {
  readonly name = 'locks';
  sentinels: RedisServer[] = [];

  static override async start({
    sentinels = 3,
    downAfter = 1000,
    ...shape
  }: Shape & { sentinels?: number; downAfter?: number } = {}) {
    const topology = new Sentinels();
    await topology.startNodes({ replicas: 2, ...shape });
    const { name, nodes } = topology;
    const config = [
      `sentinel monitor ${name} ${HOST} ${nodes[0].peerPort} ${Math.floor(sentinels / 2) + 1}`,
      `sentinel down-after-milliseconds ${name} ${downAfter}`,
      `sentinel failover-timeout ${name} 3000`,
      `sentinel parallel-syncs ${name} 9`,
    ].join('\n');
    const launch = { config, args: ['--sentinel'], program: shape.program };
    topology.sentinels = await Promise.all(
      Array.from({ length: sentinels }, () => RedisServer.launch(launch)),
    );
    // Otherwise they take ten seconds to look at a server again, and eight more to demote an old primary.
    for (const { client } of topology.sentinels)
      await client.call('sentinel', 'debug', 'info-period', 500, 'publish-period', 300);
    await topology.settled();
    await topology.pastGrace();
    return topology;
  }

  override get redis() {
    const sentinels = this.sentinels.map(({ port }) => ({ host: HOST, port }));
    return { name: this.name, sentinels, natMap: this.natMap };
  }

  override async primary() {
    const { client } = this.sentinels.find((sentinel) => sentinel.running);
    const [, port] = (await client.call('sentinel', 'get-master-addr-by-name', this.name)) as string[];
    return this.nodes.find((node) => node.peerPort === Number(port));
  }

  override async settled() {
    const whole = new RegExp(
      `status=ok,address=${HOST}:(\\d+),slaves=${this.nodes.length - 1},sentinels=${this.sentinels.length}`,
    );
    await until(async () => {
      const views = await Promise.all(this.sentinels.map(({ client }) => client.info('sentinel')));
      const peers = await Promise.all(
        this.sentinels.map(({ client }) => client.call('sentinel', 'sentinels', this.name)),
      );
      if (String(peers).includes('disconnected')) return false;
      const ports = new Set(views.map((view) => Number(whole.exec(view)?.[1])));
      const primary = this.nodes.find((node) => ports.size === 1 && ports.has(node.peerPort));
      return (await primary?.info())?.role === 'master' && this.replicated(1);
    }, PATIENCE);
  }

  /** Has the Sentinels promote a replica while the primary is well. Gives the new primary. */
  async failover() {
    const old = await this.primary();
    await until(
      () => this.sentinels[0].client.call('sentinel', 'failover', this.name).catch(() => false),
      PATIENCE,
    );
    return this.successorOf(old);
  }

  /** Waits until the Sentinels name another primary. */
  successorOf(old: RedisNode) {
    return until(async () => [await this.primary()].find((node) => node !== old), PATIENCE);
  }

  override async stop() {
    await Promise.all([super.stop(), ...this.sentinels.map((sentinel) => sentinel.stop())]);
  }
}
