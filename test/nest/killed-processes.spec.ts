import { join } from 'node:path';
import { LockEngine } from 'nestjs-distributed-lock/core';
import { useChildren } from '../support/child.js';
import { useRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';

const LEASE = 1500;
jest.setTimeout(60_000);
let locks;
afterAll(() => locks.close());
const redis = useRedis();
const fork = useChildren();
beforeAll(() => (locks = new LockEngine({ redis: redis().url, shutdownTimeout: 0 })));

async function startWorker() {
  const child = fork(join(__dirname, 'fixtures/worker.ts'), { redis: redis().url, lease: LEASE });
  await child.next('ready', 40_000);
  const step = async (...message) => (child.send(message), (await child.next('answer')).answer);
  return { step, kill: () => child.kill() };
}

// One process is stopped at a different step for each key, and then killed.

it('a run-once call counts only if its process lived to write the mark', async () => {
  const worker = await startWorker();
  expect(await worker.step('once', 'finished')).toBe('ran');
  expect(await worker.step('once', 'in-body', true)).toBe('stalled');
  expect(await worker.step('onceBeforeCommit', 'uncommitted')).toBe('stalled');
  const rival = await locks.acquire('waiting');
  worker.step('once', 'waiting').catch(() => undefined);
  await until(async () => (await locks.registry.inspect('waiting')).waiting === 1);

  const ran = [];
  const retry = (key) => locks.runOnce(key, () => ran.push(key), { onDuplicate: 'skip' });
  const retries = ['finished', 'in-body', 'uncommitted', 'waiting'].flatMap((key) => [
    retry(key),
    retry(key),
  ]);
  await until(async () => (await locks.registry.inspect('in-body')).waiting === 2);
  expect(ran).toEqual([]);
  await worker.kill();
  await rival.release();
  await Promise.all(retries);
  expect(ran.sort()).toEqual(['in-body', 'uncommitted', 'waiting']);
});

it('a lock outlives its process only while it is handed off, and for its ttl', async () => {
  const worker = await startWorker();
  const handOff = async (key, ttl) => ({
    token: await worker.step('acquire', key),
    ticket: await worker.step('handOff', ttl),
  });
  await worker.step('acquire', 'held');
  const handed = await handOff('handed', '1 min');
  const resumed = await handOff('resumed', '1 min');
  const resumedToken = await worker.step('resume', resumed.ticket);
  const first = await handOff('handed-again', '1 min');
  await worker.step('resume', first.ticket);
  const secondTicket = await worker.step('handOff', '1 min');
  const forgotten = await handOff('forgotten', LEASE);
  await worker.kill();

  const [, afterResumed] = await Promise.all(
    ['held', 'resumed', 'forgotten'].map((key) => locks.acquire(key)),
  );
  expect(afterResumed.token).toBeGreaterThan(resumedToken);
  for (const key of ['handed', 'handed-again']) expect(await locks.tryAcquire(key)).toBeNull();
  for (const { ticket } of [resumed, first, forgotten]) {
    await expect(locks.resume(ticket)).rejects.toMatchObject({ code: 'LOCK_LOST' });
  }
  expect((await locks.resume(handed.ticket)).token).toBeGreaterThan(handed.token);
  expect((await locks.resume(secondTicket)).keys).toEqual(['handed-again']);
});

it('exactly one of several processes resumes a ticket', async () => {
  const workers = await Promise.all([startWorker(), startWorker()]);
  for (let round = 0; round < 20; round++) {
    const ticket = await (await locks.acquire(`race:${round}`)).handOff({ ttl: '1 min' });
    const answers = await Promise.all(workers.map(({ step }) => step('resume', ticket)));
    expect(answers.sort()).toEqual([expect.any(Number), 'LOCK_LOST']);
  }
});
