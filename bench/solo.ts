import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { RedisServer } from '../test/support/redis-server.js';
import { freePort, startProcess } from '../test/support/server-process.js';
import { median } from './contest.js';
import { whole } from './report.js';

type Row = [workload: string, result: string];

/** Ours at sizes that no peer is compared on, each in a new process. */
export async function* measureLimits(): AsyncIterable<Row> {
  const server = await RedisServer.launch({});
  const measure = async (name: string, size: number) => {
    const args = ['--expose-gc', join(__dirname, 'limits.mjs'), server.url, name, String(size)];
    return JSON.parse((await promisify(execFile)(process.execPath, args, { timeout: 60_000 })).stdout);
  };

  try {
    const reentry = await measure('reentry', 200_000);
    yield ['Re-entry', `${reentry.micros.toFixed(1)} µs, ${reentry.scripts} round trips`];
    const { bytes, locksPerRenewal, slowestScript, lost } = await measure('held', 100_000);
    yield [
      '100,000 locks held',
      `${whole(bytes)} bytes of heap each, ${whole(locksPerRenewal)} renewals a script, ` +
        `slowest script ${slowestScript.toFixed(1)} ms, ${lost} lost`,
    ];
    for (const [title, name, size] of [
      ['waiters', 'waiters', 100_000],
      ['fair waiters', 'fairWaiters', 10_000],
    ] as const) {
      const { micros } = await measure(name, size);
      yield [`${whole(size)} ${title} on one key`, `${micros.toFixed(1)} µs a hand-over`];
    }
    const { micros, without } = await measure('context', 1_000_000);
    yield ['Any `await` in the app', `${whole(micros * 1000)} ns, against ${whole(without * 1000)} ns`];
  } finally {
    await server.stop();
  }
}

/** The sample shop's order route over HTTP, with and without its lock. */
export async function* measureHttp(): AsyncIterable<Row> {
  const autocannon = createRequire(join(__dirname, 'peers/package.json'))('autocannon');
  const server = await RedisServer.launch({});
  const port = await freePort();
  const main = join(__dirname, '../dist/cjs/sample-app/main.js');
  const env = { ...process.env, REDIS_URL: server.url, PORT: String(port), HOST: '127.0.0.1' };
  const shop = await startProcess(process.execPath, [main], /Listening/, { env });
  const url = `http://127.0.0.1:${port}`;
  const post = { method: 'POST', headers: { 'content-type': 'application/json' } };

  for (const skus of [1000, 1]) {
    for (let sku = 0; sku < skus; sku++) {
      await fetch(`${url}/stock/sku${sku}`, { ...post, body: '{"count":1000000}' });
    }
    const load = async (path: string) => {
      const order = () =>
        JSON.stringify({ items: [{ sku: `sku${Math.floor(Math.random() * skus)}`, count: 1 }] });
      const requests = [{ ...post, path, setupRequest: (request) => ({ ...request, body: order() }) }];
      const result = await autocannon({ url, requests, connections: 64, duration: 1 });
      if (result.non2xx + result.errors > 0) throw new Error(`${path} failed under load:\n${shop.output()}`);
      return result['2xx'] / result.duration;
    };
    const both = async () => ({ locked: await load('/orders'), unlocked: await load('/orders/unlocked') });
    await both();
    const runs = [await both(), await both(), await both()];
    const [locked, unlocked] = ['locked', 'unlocked'].map((route) => median(runs.map((run) => run[route])));
    yield [
      `Sample shop, ${whole(skus)} SKU${skus > 1 ? 's' : ''}`,
      `${whole(locked)} orders/s, against ${whole(unlocked)} unlocked`,
    ];
  }
  await shop.stop();
  await server.stop();
}
