import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { memoryBackend } from '../backend.js';
import { supervise } from './child-process.js';
import type { Cleanup } from './cleanup.js';
import { borrowRedis, startOwnRedis } from './redis.js';
import { startReplica } from './replica.js';

const REPLICAS = ['replica-1', 'replica-2', 'replica-3'];

/** Starts three replicas of the shop on the best backend there is, says which, and gives their URLs. */
export async function startFleet(cleanup: Cleanup): Promise<string[]> {
  const given = process.env.REDIS_URL?.trim();
  if (given) {
    const prefix = `shop-demo:${randomUUID()}:`;
    await borrowRedis(given, prefix, cleanup);
    console.log(`Three replica processes share the Redis at REDIS_URL, using only keys under ${prefix}`);
    return forkReplicas(given, prefix, cleanup);
  }

  const own = await startOwnRedis(cleanup);
  if (own) {
    console.log(`Three replica processes share a Redis started for this demo, at ${own}`);
    return forkReplicas(own, 'shop:', cleanup);
  }

  console.log('There is no Redis to be had, so three apps in this one process share the memory store.');
  const backend = memoryBackend();
  return Promise.all(
    REPLICAS.map(async (name) => {
      const app = await startReplica(backend, name);
      cleanup.add(() => app.close());
      return app.getUrl();
    }),
  );
}

function forkReplicas(url: string, prefix: string, cleanup: Cleanup): Promise<string[]> {
  return Promise.all(
    REPLICAS.map(async (name) => {
      const env = { ...process.env, REDIS_URL: url, SHOP_PREFIX: prefix, REPLICA: name };
      const child = fork(require.resolve('./replica-process.js'), { env });
      const listening = new Promise<string>((resolve) => child.once('message', resolve));
      return supervise(name, child, listening, cleanup);
    }),
  );
}
