import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { Redis } from 'ioredis';
import { supervise } from './child-process.js';
import type { Cleanup } from './cleanup.js';

/** Checks that the user's Redis answers, and has the keys under `prefix` deleted at cleanup. */
export async function borrowRedis(url: string, prefix: string, cleanup: Cleanup): Promise<void> {
  const redis = new Redis(url, { retryStrategy: () => null, commandTimeout: 5000 });
  try {
    await once(redis, 'ready');
  } catch (error) {
    redis.disconnect();
    throw new Error(
      `the Redis at REDIS_URL cannot be used (${(error as Error).message}). Unset it to run on one started for the demo.`,
      { cause: error },
    );
  }
  cleanup.add(async () => {
    try {
      for await (const keys of redis.scanStream({ match: `${prefix}*`, count: 1000 })) {
        await Promise.all((keys as string[]).map((key) => redis.del(key)));
      }
    } finally {
      redis.disconnect();
    }
  });
}

/** Starts a Redis on a free port and gives its URL, or nothing if none can be found or installed. */
export async function startOwnRedis(cleanup: Cleanup): Promise<string | undefined> {
  const root = dirname(require.resolve('nestjs-distributed-lock/package.json'));
  const search = spawnSync(process.execPath, [join(root, 'scripts/find-redis.mjs')], {
    encoding: 'utf8',
    stdio: ['inherit', 'pipe', 'inherit'],
  });
  if (search.status !== 0) return undefined;

  // An empty directory, so that it loads nobody's dump file.
  const cwd = await mkdtemp(join(tmpdir(), 'shop-demo-'));
  cleanup.add(() => rm(cwd, { recursive: true }));
  const port = await freePort();
  const args = ['--port', String(port), '--bind', '127.0.0.1', '--save', '', '--dir', cwd];
  const server = spawn(search.stdout.trim(), args, { stdio: ['ignore', 'pipe', 'inherit'] });
  const ready = new Promise<string>((resolve) => {
    createInterface(server.stdout).on('line', (line) => {
      if (/ready to accept connections/i.test(line)) resolve(`redis://127.0.0.1:${port}`);
    });
  });
  return supervise('Redis', server, ready, cleanup);
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
