import { join } from 'node:path';
import { inspect } from 'node:util';
import { Cluster, Redis } from 'ioredis';
import { Redis as Redis5 } from 'ioredis5';
import { RedisLockStore } from 'nestjs-distributed-lock/core';
import { failureOf, scenario } from './scene.js';

scenario('an address works as people type it', async (scene) => {
  const server = await scene.server();
  const socket = join(server.directory, 'redis.sock');
  await server.kill();
  await server.resume('--unixsocket', socket);
  const address = `127.0.0.1:${server.port}`;
  const forms = [
    ...[address, `${address}/0`, ` redis://${address}/\n`, `REDIS://${address}`, `"redis://${address}"`],
    ...[`valkey://${address}`, socket, `unix://${socket}`, { path: socket }],
    { host: ' 127.0.0.1 ', port: ` ${server.port}`, db: '0' },
  ];
  await scene.engine(server.url).acquire('k');
  for (const form of forms) expect([form, await scene.engine(form).tryAcquire('k')]).toEqual([form, null]);
});

scenario('a percent-encoded password and a database in the URL are used', async (scene) => {
  const server = await scene.server();
  const password = 'p@ss:/?#% é';
  await server.client.acl('SETUSER', 'locks', 'on', `>${password}`, '~lock:*', '+@all', '-@dangerous');
  const url = `redis://locks:${encodeURIComponent(password)}@127.0.0.1:${server.port}/2`;
  await scene.engine(url).acquire('k', { wait: 0 });
  expect(await server.client.info('keyspace')).toContain('db2:keys=1');
});

it.each([
  ['redis://user:se/cret@host:6379', 'percent-encoded'],
  ['redis://user:se#cret@host:6379', 'percent-encoded'],
  ['redis://user:se%e9cret@host:6379', 'percent-encoded'],
  ['http://host:6379', 'not a Redis URL'],
  ['redis://', 'not a Redis URL'],
  ['redis://host/cache', 'not a Redis URL'],
  ['a:6379,b:6379', 'several servers'],
  ['undefined', 'not a Redis URL'],
  [undefined, 'names no server'],
  [{ host: undefined, port: 6379 }, 'names no server'],
  [{ host: 'redis://:secret@host' }, 'more than a host'],
  [{ host: 'host:6379' }, 'more than a host'],
  [{ host: 'host', port: NaN }, 'redis.port is NaN'],
  [{ host: 'host', db: 'cache' }, 'database'],
  [{ sentinels: [{ host: 'host', port: 26379 }] }, 'the name of the primary'],
  [{ cluster: [] }, 'names no node'],
  [{ cluster: [{ host: undefined, port: 6379 }] }, 'names no server'],
  [{ duplicate() {}, isOpen: true }, 'another library'],
  [new Cluster(['host:6379'], { useSRVRecords: true, lazyConnect: true }), 'SRV'],
])('refuses an address and names the cause (%#)', async (redis, cause) => {
  const error = await failureOf((async () => new RedisLockStore(redis as string))());
  expect(error.message).toContain(cause);
  expect(inspect(error)).not.toContain('cret');
});

it.each([
  [{ replicas: -1 }, 'replicas is -1'],
  [{ replicas: 'all' }, 'whole number'],
  [{ allowEviction: 'maybe' }, 'true, false'],
  [{ replica: 1 }, "no option 'replica'"],
])('refuses the options %j', (options, cause) => {
  expect(() => new RedisLockStore('host:6379', options as object)).toThrow(cause);
});

it('keeps the password out of a logged store', () => {
  expect(inspect(new RedisLockStore('redis://:secret@host'), { depth: 9, showHidden: true })).not.toContain(
    'secret',
  );
});

for (const [version, Client] of [
  [6, Redis],
  [5, Redis5],
] as [number, typeof Redis][]) {
  scenario(
    `the app's ioredis ${version} client gives its database and keyPrefix, and is left alone`,
    async (scene) => {
      const server = await scene.server();
      const client = new Client(server.url, {
        keyPrefix: 'app:',
        commandTimeout: 5000,
        disconnectTimeout: 0,
        enableAutoPipelining: true,
      });
      scene.defer(() => client.disconnect());
      await client.select(4);
      const options = { ...client.options };
      const engine = scene.engine(client);
      await engine.withLock('k', async () => expect(await client.exists('lock:{k}')).toBe(1));
      await engine.close();
      expect([await client.ping(), client.options]).toEqual(['PONG', options]);

      const lazy = new Client(`${server.url}/4`, { keyPrefix: 'app:', lazyConnect: true });
      await scene.engine(lazy).withLock('l', async () => expect(await client.exists('lock:{l}')).toBe(1));
      expect(lazy.status).toBe('wait');
      const missing = scene.engine(new Client(`${server.url}/99`, { lazyConnect: true }));
      await expect(missing.acquire('k')).rejects.toThrow('Choose a database');
      const stranger = scene.engine(
        new Client(server.url, { username: 'nobody', password: 'pw', lazyConnect: true }),
      );
      await expect(stranger.acquire('k')).rejects.toThrow('Check the user name and password');

      const outliving = scene.engine(client);
      await client.quit();
      await expect(outliving.withLock('k', async () => 'in', { wait: 0 })).resolves.toBe('in');
    },
  );
}
