import type { Redis } from 'ioredis';
import { RedisServer } from '../test/support/redis-server.js';
import { startProcess } from '../test/support/server-process.js';
import { Replicated, Sharded } from '../test/support/topologies.js';
import { compileLink } from './tools.js';

const ROUND_TRIP_MICROS = 2000;

export interface Target {
  /** What workers connect to. The first of `urls` also has the bodies' data. */
  address: { urls: string[]; cluster?: boolean; redlock?: boolean; store?: object };
  /** A Redis with default settings, to compare with. */
  plain?: Target['address'];
  /** A direct client for each Redis process. */
  servers: Redis[];
  stop(): Promise<unknown>;
}

const urlOf = ({ port }) => `redis://127.0.0.1:${port}`;

async function independent(count: number, ...args: string[]): Promise<Target> {
  const started = await Promise.all(Array.from({ length: count }, () => RedisServer.launch({ args })));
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
  const store = { entry, name, source: source ?? target.address.urls[0] };
  return {
    ...target,
    address: { ...target.address, store },
    stop: () => Promise.all([target.stop(), server?.stop()]),
  };
}

/** Loaded on demand, since loading one installs its server. */
const otherStores = {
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

async function withPlain(target: Target): Promise<Target> {
  const plain = await independent(1);
  return { ...target, plain: plain.address, stop: () => Promise.all([target.stop(), plain.stop()]) };
}

const replicated = async () => ofTopology(await Replicated.start({ replicas: 1 }));

export const targets = {
  ...otherStores,
  Redis: () => independent(1),
  RedLock: () => independent(3),
  replicated,
  cluster: async () => ofTopology(await Sharded.start()),
  /** There our keys have no TTL. It never gets full. */
  evicting: async () =>
    withPlain(await independent(1, '--maxmemory', '4gb', '--maxmemory-policy', 'volatile-lru')),
  /** One server that wants a script's keys in one slot. Contenders get only its URL. */
  async slotted() {
    const target = ofTopology(await Sharded.start({ shards: 1 }));
    return withPlain({ ...target, address: { urls: target.address.urls } });
  },
  /** A primary that is a network away from the callers, with a replica next to it. */
  async distant() {
    const target = await replicated();
    const args = [target.servers[0].options.port, ROUND_TRIP_MICROS].map(String);
    const link = await startProcess(compileLink(), args, /Listening on \d+\n/);
    const urls = [urlOf({ port: /\d+/.exec(link.output())[0] })];
    return { ...target, address: { urls }, stop: () => Promise.all([link.stop(), target.stop()]) };
  },
} satisfies Record<string, () => Promise<Target>>;

export type TargetName = keyof typeof targets;
