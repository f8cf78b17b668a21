import * as ioredis6 from 'ioredis';
import * as ioredis5 from 'ioredis5';
import {
  awaitsReply,
  type callFlat,
  databaseOf,
  socketOf,
  startupNodesOf,
} from '../../lib/stores/redis/ioredis-internals.js';
import { useRedis } from '../support/redis-server.js';

const redis = useRedis();

describe.each([
  [5, ioredis5 as unknown as typeof ioredis6],
  [6, ioredis6],
])('what we use of ioredis %d is still there', (_, { Redis, Cluster, Command }) => {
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

  it.each(['installed', 'another copy'])('a command with flat arguments, when it is %s', async (which) => {
    let call: typeof callFlat;
    jest.isolateModules(() => {
      jest.doMock('ioredis', () => (which === 'installed' ? { Redis, Command } : { Redis: class {} }));
      // eslint-disable-next-line @typescript-eslint/no-require-imports -- It must load after the mock.
      call = require('../../lib/stores/redis/ioredis-internals.js').callFlat;
      // It finds its ioredis at the first call.
      call(client, 'ping', []).catch(() => undefined);
    });
    const general = jest.spyOn(client, 'call');
    expect(await call(client, 'eval', ['return {KEYS[1], ARGV[1], 7}', '1', 'ключ', ''])).toEqual([
      'ключ',
      '',
      7,
    ]);
    await expect(call(client, 'evalsha', ['0', '0'])).rejects.toThrow('NOSCRIPT');
    expect(general).toHaveBeenCalledTimes(which === 'installed' ? 0 : 2);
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
