import { type Lock, LockEngine, RedisLockStore, RedlockStore } from 'nestjs-distributed-lock/core';
import { rewriting } from '../support/rewriting-store.js';
import { sleep, until } from '../support/wait.js';
import { clock, LEASE, WAIT } from './history.js';

// A replica of a careless app: it writes without looking at `held`, so only fencing can stop it once it is stale.
const { redis, redlock, without, scripts } = JSON.parse(process.argv[2]);
const SAMPLE_INTERVAL = 20;
const STALL = 100;

function createStore() {
  if (redlock) return new RedlockStore(redlock);
  const store = new RedisLockStore(redis, without === 'wait' ? { replicas: 0 } : undefined);
  if (without !== 'renewal') return store;
  return rewriting(
    store,
    (operation) => (operation.type === 'renew' ? { ...operation, lease: 0 } : operation),
    (operation, outcome) => (operation.type === 'renew' ? operation.token : outcome),
  );
}

const engine = new LockEngine({ store: createStore(), lease: LEASE, wait: WAIT });
const replies = new Map<number, (reply) => void>();
let calls = 0;
let stopping = false;

process.on('message', ({ type, id, reply }) =>
  type === 'stop' ? (stopping = true) : replies.get(id)(reply),
);
process.on('disconnect', () => stopping || process.exit(1));

const report = (id: number, facts: object) => process.send({ type: 'call', id, facts });

async function askResource(id: number, request: object) {
  const reply = await new Promise<number[] | false>((resolve) => {
    replies.set(id, resolve);
    process.send({ id, ...request });
  });
  replies.delete(id);
  return reply;
}

async function body(id: number, { mode, work }, lock: Lock) {
  const { keys, token } = lock;
  const sample = (time = clock()) => lock.held && report(id, { validUntil: time });
  const enteredAt = clock();
  report(id, { enteredAt, token });
  sample(enteredAt);
  const sampler = setInterval(sample, SAMPLE_INTERVAL);

  const values = mode === 'exclusive' && (await askResource(id, { type: 'read', keys, token }));
  await sleep(work);
  if (values) await askResource(id, { type: 'write', keys, token, values: values.map((value) => value + 1) });

  clearInterval(sampler);
  const leftAt = clock();
  sample(leftAt);
  report(id, { leftAt });
}

async function follow(script) {
  for (let index = 0; !stopping; index++) {
    const step = script[index % script.length];
    const { keys, mode } = step;
    const id = ++calls;
    report(id, { keys, mode, startedAt: clock() });
    const outcome = await engine
      .withLock(keys, (lock) => body(id, step, lock), { mode })
      .then(
        () => 'resolved',
        (error) => error.code ?? String(error),
      );
    report(id, { outcome, endedAt: clock() });
    if (outcome !== 'resolved') await sleep(50);
  }
}

function reportStalls() {
  let from = clock();
  setInterval(() => {
    const to = clock();
    if (to - from > STALL && process.connected) process.send({ type: 'stall', span: { from, to } });
    from = to;
  }, SAMPLE_INTERVAL).unref();
}

async function main() {
  await until(
    () =>
      engine.ping().then(
        () => true,
        () => stopping,
      ),
    Infinity,
  );
  process.send({ type: 'ready', at: clock() });
  reportStalls();
  await Promise.all(scripts.map(follow));
  await engine.close();
  // From here on, only a handle that the engine has left open could keep the process alive.
  process.send({ type: 'closed' }, () => process.disconnect());
}

void main();
