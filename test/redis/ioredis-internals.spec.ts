import * as ioredis6 from 'ioredis';
import * as ioredis5 from 'ioredis5';
import {
  awaitsReply,
  databaseOf,
  socketOf,
  startupNodesOf,
} from '../../lib/stores/redis/ioredis-internals.js';
import { useRedis } from '../support/redis-server.js';

const redis = useRedis();

describe.each([
  [5, ioredis5 as unknown as typeof ioredis6],
  [6, ioredis6],
])('what we read of ioredis %d is still there', (_, { Redis, Cluster }) => {
  let client: ioredis6.Redis;
  beforeEach(() => (client = new Redis(`${redis().url}/2`, { lazyConnect: true })));
  afterEach(() => client.disconnect());

  it('the socket', async () => {
    expect(socketOf(client)).toBeUndefined();
    await client.connect();
    await client.ping();
    expect(socketOf(client).remotePort).toBe(redis().port);
    expect(socketOf(client).bytesRead).toBeGreaterThan(0);
  });

  it('whether a reply is due', async () => {
    await client.ping();
    const reply = client.ping();
    expect(awaitsReply(client)).toBe(true);
    await reply;
    expect(awaitsReply(client)).toBe(false);
  });

  it('the database in use', async () => {
    expect(databaseOf(client)).toBe(2);
    await client.ping();
    await client.select(5);
    expect(databaseOf(client)).toBe(5);
  });

  it("a Cluster's first nodes", () => {
    const nodes = [{ host: '127.0.0.1', port: redis().port }];
    expect(startupNodesOf(new Cluster(nodes, { lazyConnect: true }))).toEqual(nodes);
  });
});
