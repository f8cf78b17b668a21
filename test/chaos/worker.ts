import type { Lock } from 'nestjs-distributed-lock/core';
import { Scheduler } from '../../lib/jobs/scheduler.js';
import { sleep, until } from '../support/wait.js';
import { createStore, loadCore } from './create-store.js';
import { clock, JOB, JOB_KEY, LEASE, PERMITS, WAIT } from './history.js';

// A replica of a careless app: it writes without looking at `held`, so only fencing can stop it once it is stale.
const { scripts, waits, ...settings } = JSON.parse(process.argv[2]);
const { store: kind, released } = settings;
const SAMPLE_INTERVAL = 20;
const STALL = 100;

const engine = new (loadCore(released).LockEngine)({
  store: createStore(settings),
  lease: LEASE,
  wait: WAIT,
});
const replies = new Map<number, (reply) => void>();
let calls = 0;
let stopping = false;
let mayConnect = !waits;

process.on('message', ({ type, id, reply }) => {
  if (type === 'stop') stopping = true;
  else if (type === 'go') mayConnect = true;
  else replies.get(id)(reply);
});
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
    // RedLock has neither semaphores nor fair locks.
    if (kind === 'redlock' && mode === 'semaphore') return;
    const fair = kind !== 'redlock' && step.fair;
    const options = mode === 'semaphore' ? { permits: PERMITS, fair } : { mode, fair };
    const id = ++calls;
    report(id, { keys, mode, startedAt: clock() });
    const outcome = await engine
      .withLock(keys, (lock) => body(id, step, lock), options)
      .then(
        () => 'resolved',
        (error) => error.code ?? String(error),
      );
    report(id, { outcome, endedAt: clock() });
    if (outcome !== 'resolved') await sleep(100);
  }
}

async function startJob() {
  const scheduler = new Scheduler(engine);
  scheduler.add(JOB, '* * * * * *', async () => {
    const id = ++calls;
    const step = { mode: 'exclusive', work: 10 };
    report(id, { keys: [JOB_KEY], mode: step.mode, tick: scheduler.current().tick, startedAt: clock() });
    await body(id, step, engine.current());
  });
  engine.events.subscribe(
    (event) => event.type === 'job-skipped' && process.send({ type: 'skipped', tick: event.tick }),
    { routine: false },
  );
  await scheduler.start();
  return scheduler;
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
  process.send({ type: 'loaded' });
  await until(() => mayConnect, Infinity);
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
  const scheduler = released ? undefined : await startJob();
  await Promise.all(scripts.map(follow));
  await scheduler?.stop();
  await engine.close();
  // From here on, only a handle that the engine has left open could keep the process alive.
  process.send({ type: 'closed' }, () => process.disconnect());
}

void main();
