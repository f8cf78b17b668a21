import { Redis } from 'ioredis';
import { Redis as Redis5 } from 'ioredis5';
import { RedisServer } from '../support/redis-server.js';
import { freePort } from '../support/server-process.js';
import { Sentinels } from '../support/topologies.js';
import { sleep, until } from '../support/wait.js';
import { scenario, subscribers } from './scene.js';

const BUSY = { code: 'LOCK_BUSY' };

/** One process on each ioredis. Their own clients would read from a replica. */
function enginesOn(scene, { redis }, options?) {
  const settings = { ...redis, role: 'slave', lazyConnect: true };
  return Promise.all([Redis, Redis5].map((Client) => scene.connected(new Client(settings), options)));
}

scenario('holds and calls outlast the death of the primary, under load', async (scene) => {
  const sentinels = await scene.own(Sentinels.start());
  const [holder, rival] = await enginesOn(scene, sentinels, { wait: '30s' });
  const load = scene.load([holder, rival], ['a', 'b']);
  const lock = await holder.acquire('held');
  await load.advances();
  const old = await sentinels.primary();
  await old.server.kill();
  await sentinels.successorOf(old);
  await load.advances();
  await expect(rival.acquire('held', { wait: 100 })).rejects.toMatchObject(BUSY);
  await lock.release();
  expect(await load.stop()).toEqual({ errors: [], violations: [] });
  await until(async () => (await subscribers(await sentinels.primary())) === 2);
});

scenario('a planned failover gives no lock two holders', async (scene) => {
  const sentinels = await scene.own(Sentinels.start({ downAfter: 10_000 }));
  const load = scene.load(await enginesOn(scene, sentinels, { wait: '30s', lease: '5s' }), ['a', 'b']);
  await load.advances();
  await sentinels.failover();
  await sentinels.settled();
  await load.advances();
  expect((await load.stop()).violations).toEqual([]);
});

scenario('a primary that is cut off grants nothing, and its clients move on', async (scene) => {
  const sentinels = await scene.own(Sentinels.start({ proxied: true }));
  const engines = await enginesOn(scene, sentinels, { wait: '30s' });
  const old = await sentinels.primary();
  sentinels.isolate(old);
  const calls = Promise.all(engines.map((engine, index) => engine.acquire(`k${index}`)));
  const successor = await sentinels.successorOf(old);
  await calls;
  expect((await old.info()).role).toBe('master');
  expect(await successor.client.exists('lock:{k0}', 'lock:{k1}')).toBe(2);
});

scenario('a hold that the new primary never got is put back, and reported lost', async (scene) => {
  const sentinels = await scene.own(Sentinels.start({ proxied: true }));
  const [holder, rival] = await enginesOn(scene, sentinels, { replicas: 0 });
  const old = await sentinels.primary();
  sentinels.isolate(old);
  const lock = await holder.acquire('k');
  await sentinels.successorOf(old);
  await until(() => lock.signal.aborted);
  await rival.withLock('other', async () => undefined);
  await expect(rival.acquire('k', { wait: 100 })).rejects.toMatchObject(BUSY);
});

scenario('a silent Sentinel is passed over, and those it told of are remembered', async (scene) => {
  const sentinels = await scene.own(Sentinels.start({ proxied: true, downAfter: 10_000 }));
  const { redis } = sentinels;
  const knowsOne = await scene.connected({ ...redis, sentinels: redis.sentinels.slice(0, 1) });
  sentinels.sentinels[0].signal('SIGSTOP');
  sentinels.nodes[0].proxy.cut();
  await expect(scene.engine(redis).withLock('a', async () => 'in')).resolves.toBe('in');
  await expect(knowsOne.withLock('b', async () => 'in')).resolves.toBe('in');
  await expect(scene.engine(sentinels.sentinels[1].url).ping()).rejects.toThrow('This server is a Sentinel');
  await expect(scene.engine(sentinels.nodes[1].server.url).ping()).rejects.toThrow('is a replica');
});

/** A Sentinel that knows no others, and names whatever is at `port`. */
async function loneSentinel(scene, port: number) {
  const config = `sentinel monitor locks 127.0.0.1 ${port} 2`;
  return scene.own(RedisServer.launch({ config, args: ['--sentinel'] }));
}

const through = (sentinels) => ({
  name: 'locks',
  sentinels: sentinels.map(({ port }) => ({ host: '127.0.0.1', port })),
});

scenario('a Sentinel is reached behind more silent ones than one attempt has time for', async (scene) => {
  const server = await scene.server();
  const sentinel = await loneSentinel(scene, server.port);
  const silent = await Promise.all([1, 2, 3].map(() => scene.proxy(sentinel)));
  for (const proxy of silent) proxy.silence();
  await enginesOn(scene, { redis: through([...silent, sentinel]) });
  await until(async () => (await subscribers(server)) === 2);
});

scenario('a Sentinel that still names a dead primary is passed over', async (scene) => {
  const server = await scene.server();
  const sentinels = [await loneSentinel(scene, await freePort()), await loneSentinel(scene, server.port)];
  await enginesOn(scene, { redis: through(sentinels) });
  await until(async () => (await subscribers(server)) === 2);
});

scenario('closing just as the primary is reached leaves no connection to a Sentinel', async (scene) => {
  const sentinel = await loneSentinel(scene, (await scene.server()).port);
  for (const Client of [Redis, Redis5]) {
    for (let round = 0; round < 10; round++) {
      await new Promise((resolve) => {
        // It is called just before the socket to the primary is made.
        const natMap = () => (process.nextTick(() => resolve(engine.close())), null);
        const engine = scene.engine(new Client({ ...through([sentinel]), natMap, lazyConnect: true }));
        engine.ping().catch(() => undefined);
      });
    }
  }
  // Time for a stray connection to be made.
  await sleep(200);
  await until(async () => (await sentinel.client.info('clients')).includes('connected_clients:1\r'));
});
