// One process of one contender. Each line on stdin is a run's settings, and is answered by a line of results.
import { createHash } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from './contenders/clients.mjs';

const { ours, peer, target } = JSON.parse(process.argv[2]);
const lockerFor = ours
  ? await (await import('./contenders/ours.mjs')).open(ours)
  : await (await import('./peers/peers.mjs')).peers[peer](target);
const dataClients = { on: connect(target, { enableAutoPipelining: true }), off: connect(target) };
let data;
let random;

/** Lehmer's generator, so that a seed gives every contender the same calls. */
function seeded(seed) {
  const modulus = 2 ** 31 - 1;
  let state = (createHash('sha1').update(seed).digest().readUInt32BE() % (modulus - 1)) + 1;
  return () => (state = (state * 48_271) % modulus) / modulus;
}

let sequence = 0;
const KEYS = {
  distinct: () => `${process.pid}:${sequence++}`,
  one: () => 'hot',
  thousand: () => `key:${Math.floor(random() * 1000)}`,
  // The rank's logarithm is uniform, which is Zipf's law with exponent 1.
  zipf: () => `key:${Math.floor(1001 ** random())}`,
  two: () => [KEYS.distinct(), KEYS.distinct()],
  hundred: () => Array.from({ length: 100 }, KEYS.distinct),
  accounts: () => {
    const from = Math.floor(random() * 10);
    return [`account:${from}`, `account:${(from + 1 + Math.floor(random() * 9)) % 10}`];
  },
};

let writes = 0;
const get = () => data.get('counter');
const BODIES = {
  none: async () => undefined,
  get,
  twoGets: () => get().then(get),
  counter: async () => {
    await data.set('counter', Number(await get()) + 1);
    writes++;
  },
  update: async (key) => {
    await data.hset('counters', key, Number(await data.hget('counters', key)) + 1);
    writes++;
  },
  slow: () => Promise.all([BODIES.counter(), sleep(5)]),
};

/** Gives the function that makes one call of the workload. */
function callerFor(settings) {
  const lock = lockerFor(settings);
  const [nextKey, write] = [KEYS[settings.keys], BODIES[settings.body]];
  const read = settings.body === 'update' ? BODIES.twoGets : get;
  return () => {
    const key = nextKey();
    return random() < settings.reads ? lock(key, read, true) : lock(key, () => write(key), false);
  };
}

/** Each caller makes one call after another. Calls that end after the time is up do not count. */
async function loop(call, { callers, ms }) {
  const start = performance.now();
  let calls = 0;
  let result;
  setTimeout(() => (result = { calls, ms: performance.now() - start }), ms);
  await Promise.all(
    Array.from({ length: callers }, async () => {
      for (; !result; calls++) await call();
    }),
  );
  return result;
}

/** Calls arrive at random, `rate` a second. The run ends early once a tenth of them have taken longer than `limit`. */
async function arrive(call, { rate, ms, limit = Infinity }) {
  const start = performance.now();
  const [calls, durations] = [[], []];
  let slowCallsLeft = (rate * ms) / 10_000;
  const gap = () => (-Math.log(random()) * 1000) / rate;
  for (let due = start + gap(); due < start + ms && slowCallsLeft > 0; due += gap()) {
    if (due > performance.now()) await sleep(due - performance.now());
    // A timer is up to 1 ms late by itself. Any more means that this process is busy, which a caller would feel.
    const arrivedAt = Math.min(performance.now(), due + 1);
    calls.push(
      call().then(() => {
        durations.push(performance.now() - arrivedAt);
        if (durations.at(-1) > limit) slowCallsLeft--;
      }),
    );
  }
  await Promise.all(calls);
  return { calls: calls.length, ms, durations, overloaded: slowCallsLeft <= 0 };
}

for await (const line of createInterface({ input: process.stdin })) {
  const entries = [...new URLSearchParams(line)].map(([name, text]) => [
    name,
    isNaN(text) ? text : Number(text),
  ]);
  const settings = Object.fromEntries(entries);
  data = dataClients[settings.pipelining];
  random = seeded(`${settings.seed} ${settings.index}`);
  writes = 0;
  const result = await (settings.rate ? arrive : loop)(callerFor(settings), settings);
  console.log(JSON.stringify({ ...result, writes }));
}
process.exit();
