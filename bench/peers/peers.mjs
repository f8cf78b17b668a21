// Each peer gives a function from a workload's settings to `(key, body) => Promise`. They are loaded on demand,
// so that none is in another's process. Where a peer lets us skip its renewal timer, we do, since that is faster.
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { lockClients } from '../contenders/clients.mjs';

const LEASE = 30_000;
const DAY = 86_400_000;
const FOREVER = 1e9;

async function holding(acquired, body, release) {
  const held = await acquired;
  try {
    await body();
  } finally {
    await release(held);
  }
}

/** `around`, if given, runs under the lock and calls the body. */
async function redisSemaphore(target, around) {
  const { Mutex, RedlockMutex, Semaphore } = await import('redis-semaphore');
  const clients = lockClients(target);
  return ({ pipelining, retry, mode }) => {
    const all = clients[pipelining];
    const options = { retryInterval: retry, acquireTimeout: FOREVER, lockTimeout: LEASE };
    const create =
      mode === 'semaphore'
        ? (key) => new Semaphore(all[0], key, 8, options)
        : target.redlock
          ? (key) => new RedlockMutex(all, key, options)
          : (key) => new Mutex(all[0], key, options);
    const guarded = mode === 'once' ? runOnce : around;
    return (key, body) => {
      const lock = create(key);
      return holding(lock.acquire(), guarded ? () => guarded(all[0], key, body) : body, () => lock.release());
    };
  };
}

/** What an app writes by hand in place of `@RunOnce`. */
async function runOnce(client, key, body) {
  if (await client.exists(`done:${key}`)) return;
  await body();
  await client.set(`done:${key}`, 1, 'PX', DAY);
}

/** Enters only once a replica has the lock, so that a failover cannot lose it. */
async function waitForReplica(client, key, body) {
  if ((await client.wait(1, LEASE)) < 1) throw new Error('No replica has confirmed the lock.');
  await body();
}

export const peers = {
  'redis-semaphore': (target) => redisSemaphore(target),
  'redis-semaphore + WAIT': (target) => redisSemaphore(target, waitForReplica),

  async '@sesamecare-oss/redlock'(target) {
    const { Redlock } = await import('@sesamecare-oss/redlock');
    const clients = lockClients(target);
    return ({ pipelining, retry }) => {
      const redlock = new Redlock(clients[pipelining], { retryCount: -1, retryDelay: retry, retryJitter: 1 });
      return (key, body) => holding(redlock.acquire([key].flat(), LEASE), body, (lock) => lock.release());
    };
  },

  async 'redlock-universal'(target) {
    const { createLock, createRedlock, IoredisAdapter } = await import('redlock-universal');
    const clients = lockClients(target);
    if (target.cluster) {
      // It loads its script on one node at random, and fails if the key is on another.
      for (const [client] of Object.values(clients)) {
        client.script = async (...args) =>
          (await Promise.all(client.nodes('master').map((node) => node.script(...args))))[0];
      }
    }
    return ({ pipelining, retry: retryDelay }) => {
      const adapters = clients[pipelining].map((client) => new IoredisAdapter(client));
      const [adapter] = adapters;
      return (key, body) => {
        const lock = target.redlock
          ? createRedlock({ adapters, key, ttl: LEASE, retryAttempts: FOREVER, retryDelay })
          : createLock({ adapter, key, ttl: LEASE, retryAttempts: FOREVER, retryDelay, performance: 'lean' });
        return holding(lock.acquire(), body, (handle) => lock.release(handle));
      };
    };
  },

  async 'node-redisson'({ urls }) {
    const { Redisson } = await import('node-redisson');
    const { hostname: host, port } = new URL(urls[0]);
    // It adds a listener for each waiter. One that misses its wake-up sleeps out the lease, so that is kept short.
    setMaxListeners(0);
    const open = (enableAutoPipelining) =>
      new Redisson({
        redis: { options: { host, port: Number(port), enableAutoPipelining } },
        lockWatchdogTimeout: 300n,
      });
    const clients = { on: open(true), off: open(false) };
    return ({ pipelining }) =>
      (key, body) => {
        const lock = clients[pipelining].getLock(key);
        return holding(lock.lock(), body, () => lock.unlock());
      };
  },

  async murlock({ urls }) {
    const { NestFactory } = await import('@nestjs/core');
    const { MurLockModule, MurLockService } = await import('murlock');
    const options = { redisOptions: { url: urls[0] }, wait: 1, maxAttempts: FOREVER, logLevel: 'error' };
    const app = await NestFactory.createApplicationContext(MurLockModule.forRoot(options), { logger: false });
    const service = app.get(MurLockService);
    return ({ retry }) =>
      (key, body) =>
        service.runWithLock(key, LEASE, retry, body);
  },

  'SET NX (floor)'(target) {
    const clients = lockClients(target);
    const lua = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end";
    for (const [client] of Object.values(clients)) client.defineCommand('unlock', { numberOfKeys: 1, lua });
    return ({ pipelining, retry }) => {
      const [client] = clients[pipelining];
      return async (key, body) => {
        const id = randomUUID();
        while (!(await client.set(key, id, 'PX', LEASE, 'NX'))) await sleep(retry);
        await body();
        await client.unlock(key, id);
      };
    };
  },
};
