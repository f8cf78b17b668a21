import type { RedisNode } from './redis-node.js';

// Each server has a listener that kills it when this process exits.
process.setMaxListeners(100);

export const HOST = '127.0.0.1';
export const PATIENCE = 60_000;

export interface Shape {
  /** For each primary. */
  replicas?: number;
  proxied?: boolean;
  /** More arguments for each data server. */
  args?: string[];
  program?: string;
}

/** Data servers that belong together. */
export abstract class Topology {
  nodes: RedisNode[] = [];

  /** Leads ioredis from the addresses that servers announce to the clients' proxies. */
  get natMap() {
    return Object.fromEntries(
      this.nodes.map(({ peerPort, port }) => [`${HOST}:${peerPort}`, { host: HOST, port }]),
    );
  }

  protected async pastGrace(seconds?: number) {
    await Promise.all(this.nodes.map(({ server }) => server.pastGrace(seconds)));
  }

  heal() {
    for (const node of this.nodes) for (const proxy of node.proxies) proxy.heal();
  }

  async stop() {
    await Promise.all(this.nodes.map((node) => node.stop()));
  }

  /** Whether all servers are up, and all but the `primaries` are in step with one. */
  protected async replicated(primaries: number) {
    const infos = await Promise.all(this.nodes.map((node) => node.info()));
    const masters = infos.filter(({ role }) => role === 'master');
    const online = masters.flatMap(Object.values).filter((value) => /state=online,offset=[1-9]/.test(value));
    const linked = infos.filter((info) => info.master_link_status === 'up');
    const replicas = this.nodes.length - primaries;
    return masters.length === primaries && linked.length === replicas && online.length === replicas;
  }
}
