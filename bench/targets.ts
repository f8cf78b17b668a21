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

/** Another store, with a Redis beside it for the bodies' data. */
async function beside(entry: string, name: string, source?: string, server?): Promise<Target> {
  const target = await independent(1);
  const store = { entry: `nestjs-distributed-lock${entry}`, name, source: source ?? target.address.urls[0] };
  return {
    ...target,
    address: { ...target.address, store },
    stop: () => Promise.all([target.stop(), server?.stop()]),
  };
}

/** Loaded on demand, since loading one installs its server. */
const otherStores: Record<string, () => Promise<Target>> = {
  Redisson: () => beside('', 'RedissonLockStore'),
  async PostgreSQL() {
    const server = await (
      await import('../test/stores/support/postgres-server.js')
    ).PostgresServer.start('fsync=on');
    return beside('/postgres', 'PostgresLockStore', server.url, server);
  },
  async MariaDB() {
    const { MysqlServer } = await import('../test/stores/support/mysql-server.js');
    const server = await MysqlServer.start();
    return beside('/mysql', 'MysqlLockStore', server.url, server);
  },
  async etcd() {
    const [server] = await (await import('../test/stores/etcd/etcd-server.js')).EtcdServer.plan();
    await server.resume();
    return beside('/etcd', 'EtcdLockStore', server.url, server);
  },
  async ZooKeeper() {
    const [server] = await (
      await import('../test/stores/zookeeper/zookeeper-server.js')
    ).ZookeeperServer.plan(1, { forceSync: 'yes' });
    await server.resume();
    return beside('/zookeeper', 'ZookeeperLockStore', server.address, server);
  },
};

export const targets: Record<string, () => Promise<Target>> = {
  ...otherStores,
  Redis: () => independent(1),
  RedLock: () => independent(3),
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
