import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { RedisServer } from '../test/support/redis-server.js';
import { freePort, startProcess } from '../test/support/server-process.js';
import { median } from './race.js';
import { whole } from './report.js';

type Row = [workload: string, result: string];

async function medians(rounds: number, measure: () => Promise<object>) {
  const runs = [];
  for (let round = 0; round < rounds; round++) runs.push(await measure());
  const figures = Object.keys(runs[0]).map((figure) => {
    const values = runs.map((run) => run[figure]);
    return [figure, figure === 'lost' ? Math.max(...values) : median(values)];
  });
  return Object.fromEntries(figures);
}

/** Ours at sizes that no peer is compared on. */
export async function* measureLimits(rounds: number): AsyncIterable<Row> {
  const server = await RedisServer.start();
  const measure = (name: string, size: number) =>
    medians(rounds, async () => {
      const args = ['--expose-gc', join(__dirname, 'limits.mjs'), server.url, name, String(size)];
      return JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
    });

  const reentry = await measure('reentry', 200_000);
  yield ['nested re-entry', `${reentry.micros.toFixed(1)} µs, ${reentry.scripts} round trips`];
  for (const size of [10_000, 100_000]) {
    const { bytes, locksPerRenewal, slowestScript, scripts, over5ms, lost } = await measure('held', size);
    yield [
      `${whole(size)} locks held`,
      `${whole(bytes)} bytes of heap each, one renewal call per ${whole(locksPerRenewal)}, ` +
        `slowest script ${slowestScript.toFixed(1)} ms (${over5ms} of ${whole(scripts)} over 5 ms), ${lost} lost`,
    ];
  }
  for (const [title, name, sizes] of [
    ['waiters', 'waiters', [100, 10_000, 100_000]],
    ['fair waiters', 'fairWaiters', [100, 10_000]],
  ] as const) {
    for (const size of sizes) {
      yield [
        `${whole(size)} ${title} on one key`,
        `${(await measure(name, size)).micros.toFixed(1)} µs a hand-over`,
      ];
    }
  }
  const { micros, without } = await measure('context', 1_000_000);
  yield [
    'an `await` with AsyncLocalStorage in use',
    `${whole(micros * 1000)} ns, against ${whole(without * 1000)} ns`,
  ];
  await server.stop();
}

/** The sample shop's order route over HTTP, with and without its lock. */
export async function* measureHttp(rounds: number, ms: number): AsyncIterable<Row> {
  const autocannon = createRequire(join(__dirname, 'peers/package.json'))('autocannon');
  const server = await RedisServer.start();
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
      const result = await autocannon({ url, requests, connections: 64, duration: ms / 1000 });
      if (result.non2xx + result.errors > 0) throw new Error(`${path} failed under load:\n${shop.output()}`);
      return result['2xx'] / result.duration;
    };
    const both = async () => ({ locked: await load('/orders'), unlocked: await load('/orders/unlocked') });
    await both();
    const { locked, unlocked } = await medians(rounds, both);
    yield [
      `64 connections, ${whole(skus)} SKU${skus > 1 ? 's' : ''}`,
      `${whole(locked)} orders/s, against ${whole(unlocked)} unlocked`,
    ];
  }
  await shop.stop();
  await server.stop();
}
