// One process of one contender. Each line on stdin is a run's settings, and is answered by a line of results.
import { performance } from 'node:perf_hooks';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from './contenders/clients.mjs';

const { library, variant, target } = JSON.parse(process.argv[2]);
const lockerFor =
  library === 'ours'
    ? await (await import('./contenders/ours.mjs')).open(target, variant)
    : await (await import('./peers/peers.mjs')).peers[library](target);
const dataClients = { on: connect(target, { enableAutoPipelining: true }), off: connect(target) };
let data;

const ZIPF_KEYS = 10_000;
let sequence = 0;
const KEYS = {
  distinct: () => `${process.pid}:${sequence++}`,
  one: () => 'hot',
  // The rank's logarithm is uniform, which is Zipf's law with exponent 1.
  zipf: () => `zipf:${Math.floor(ZIPF_KEYS ** Math.random())}`,
  two: () => [KEYS.distinct(), KEYS.distinct()],
  hundred: () => Array.from({ length: 100 }, KEYS.distinct),
  accounts: () => {
    const from = Math.floor(Math.random() * 10);
    return [`account:${from}`, `account:${(from + 1 + Math.floor(Math.random() * 9)) % 10}`];
  },
};

let writes = 0;
const read = () => data.get('counter');
const BODIES = {
  none: async () => undefined,
  get: read,
  counter: async () => {
    await data.set('counter', Number(await read()) + 1);
    writes++;
  },
  slow: () => Promise.all([BODIES.counter(), sleep(5)]),
};

async function run(settings) {
  const lock = lockerFor(settings);
  const [nextKey, write] = [KEYS[settings.keys], BODIES[settings.body]];
  const waits = [];
  let calls = 0;
  let running = true;
  writes = 0;
  data = dataClients[settings.pipelining];

  const plain = () => lock(nextKey(), write, false);
  const timed = () => {
    const reads = Math.random() < settings.reads;
    const start = performance.now();
    const body = () => (waits.push(performance.now() - start), reads ? read() : write());
    return lock(nextKey(), body, reads);
  };
  const call = settings.keys === 'one' ? timed : plain;
  const start = performance.now();
  setTimeout(() => (running = false), settings.ms);
  await Promise.all(
    Array.from({ length: settings.callers }, async () => {
      for (; running; calls++) await call();
    }),
  );
  return { calls, writes, ms: performance.now() - start, waits };
}

for await (const line of createInterface({ input: process.stdin })) {
  const entries = [...new URLSearchParams(line)].map(([name, value]) => [
    name,
    isNaN(value) ? value : Number(value),
  ]);
  console.log(JSON.stringify(await run(Object.fromEntries(entries))));
}
process.exit();
