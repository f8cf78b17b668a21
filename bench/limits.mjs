// Measures one of the workloads that have no peer, in a process of its own: node --expose-gc limits.mjs URL NAME SIZE
import { AsyncLocalStorage } from 'node:async_hooks';
import { performance } from 'node:perf_hooks';
import { setImmediate as tick, setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { createApp } from './contenders/ours.mjs';

const [url, name, sizeText] = process.argv.slice(2);
const size = Number(sizeText);
const redis = new Redis(url);
const nothing = async () => undefined;
const times = (count, task) => Promise.all(Array.from({ length: count }, (_, index) => task(index)));

async function microsEach(count, task) {
  const start = performance.now();
  for (let index = 0; index < count; index++) await task();
  return ((performance.now() - start) * 1000) / count;
}

async function scripts() {
  return Number(/cmdstat_evalsha:calls=(\d+)/.exec(await redis.info('commandstats'))?.[1] ?? 0);
}

/** The cost of a hand-over while `size` calls wait, over at least 5,000 of them. */
async function handOver(options) {
  const calls = Math.max(size, 5000);
  const { service } = await createApp({ urls: [url] });
  const drain = async (waiters) => {
    const gate = await service.acquire('hot');
    const queued = times(waiters, () => service.withLock('hot', tick, { ...options, wait: Infinity }));
    // Answered after the acquires before it.
    for (let seen = 0; seen < waiters; await sleep(5)) seen = (await service.inspect('hot')).waiting;
    const start = performance.now();
    await Promise.all([gate.release(), queued]);
    return performance.now() - start;
  };
  await drain(5000);
  let elapsed = 0;
  for (let done = 0; done < calls; done += size) elapsed += await drain(size);
  return { micros: (elapsed * 1000) / calls };
}

const measures = {
  async reentry() {
    const { shop } = await createApp({ urls: [url] });
    const nested = () => microsEach(size, () => shop.exclusive('outer', nothing));
    return shop.exclusive('outer', async () => {
      await nested();
      const before = await scripts();
      return { micros: await nested(), scripts: (await scripts()) - before };
    });
  },

  /** Holds the locks for one renewal interval of the default lease. */
  async held() {
    const { service } = await createApp({ urls: [url] });
    await service.withLock('warm', nothing);
    await redis.config('SET', 'slowlog-log-slower-than', 200, 'slowlog-max-len', 100_000);
    await redis.slowlog('RESET');
    globalThis.gc();
    const heapBefore = process.memoryUsage().heapUsed;
    const scriptsBefore = await scripts();
    const start = performance.now();
    const locks = await times(size, (index) => service.acquire(`held:${index}`));
    const acquiredAt = performance.now();
    globalThis.gc();
    const bytes = (process.memoryUsage().heapUsed - heapBefore) / size;
    const before = await scripts();
    await sleep(Math.max(acquiredAt + 10_200, start + 11_000) - performance.now());
    const renewals = (await scripts()) - before;
    const outcomes = await Promise.allSettled(locks.map((lock) => lock.release()));
    const slow = (await redis.slowlog('GET', -1)).filter(([, , , [command]]) => /eval/i.test(command));
    return {
      bytes,
      locksPerRenewal: size / renewals,
      slowestScript: slow.reduce((most, [, , micros]) => Math.max(most, micros), 0) / 1000,
      scripts: (await scripts()) - scriptsBefore,
      over5ms: slow.filter(([, , micros]) => micros > 5000).length,
      lost: outcomes.filter(({ status }) => status === 'rejected').length,
    };
  },

  waiters: () => handOver({}),
  fairWaiters: () => handOver({ fair: true }),

  /** What every `await` in the app pays once an AsyncLocalStorage is in use. */
  async context() {
    await microsEach(size, nothing);
    const without = await microsEach(size, nothing);
    const micros = await new AsyncLocalStorage().run({}, () =>
      microsEach(size, nothing).then(() => microsEach(size, nothing)),
    );
    return { without, micros };
  },
};

console.log(JSON.stringify(await measures[name]()));
process.exit();
