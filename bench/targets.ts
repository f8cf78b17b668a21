import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import type { Redis } from 'ioredis';
import { RedisServer } from '../test/support/redis-server.js';
import { Replicated, Sharded } from '../test/support/topologies.js';

export interface Target {
  /** What workers connect to. The first of `urls` also has the bodies' data. */
  address: { urls: string[]; cluster?: boolean; redlock?: boolean; store?: object };
  /** A direct client for each Redis process. */
  servers: Redis[];
  stop(): Promise<unknown>;
}

const urlOf = ({ port }) => `redis://127.0.0.1:${port}`;

async function independent(count: number): Promise<Target> {
  const started = await Promise.all(Array.from({ length: count }, () => RedisServer.start()));
  return {
    address: { urls: started.map(urlOf), redlock: count > 1 },
    servers: started.map(({ client }) => client),
    stop: () => Promise.all(started.map((server) => server.stop())),
  };
}

const ofTopology = (topology: Replicated | Sharded): Target => ({
  address: { urls: topology.nodes.map(urlOf), cluster: topology instanceof Sharded },
  servers: topology.nodes.map(({ client }) => client),
  stop: () => topology.stop(),
});

export const targets: Record<string, () => Promise<Target>> = {
  single: () => independent(1),
  redlock: () => independent(3),
  cluster: async () => ofTopology(await Sharded.start()),
  replicated: async () => ofTopology(await Replicated.start({ replicas: 1 })),
  async delayed() {
    const target = await independent(1);
    // One way only, since Node's timers cannot wait half a millisecond.
    const proxy = createServer({ noDelay: true }, (client) => {
      const server = connect({ host: '127.0.0.1', port: target.servers[0].options.port, noDelay: true });
      client.on('data', (chunk) => setTimeout(() => server.write(chunk), 1));
      client.on('error', () => undefined).on('close', () => server.destroy());
      server.on('error', () => undefined).pipe(client);
    });
    await once(proxy.listen(0, '127.0.0.1').unref(), 'listening');
    return { ...target, address: { urls: [urlOf(proxy.address() as AddressInfo)] } };
  },
};
