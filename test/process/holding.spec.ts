import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sleep, until } from '../support/wait.js';
import { clock } from './clock.js';
import { LEASE, useReplicas } from './replicas.js';

const { redis, start, inspect, waiting } = useReplicas();

/** One process inside the lock, and another waiting for it. */
async function holderAndWaiter(options?) {
  const [holder, waiter] = await start(2, options);
  const held = await holder.enter();
  waiter.tell('hold');
  await waiting(1);
  return { holder, waiter, held };
}

/** The call of a holder that lost the lock rejects, and its ending does the successor no harm. */
async function expectCleanLoss({ holder, waiter, held }, succession, reason) {
  holder.tell('finish');
  const rejection = await holder.next('rejected');
  expect(rejection).toMatchObject({ code: 'LOCK_LOST', reason, result: 'done' });
  expect(succession.token).toBeGreaterThan(held.token);
  expect((await inspect()).holders).toMatchObject([{ pid: waiter.process.pid, token: succession.token }]);
  await waiter.leave();
  return rejection;
}

it('keeps others out of a body that runs five leases long, and counts their lease from the grant', async () => {
  const { holder, waiter } = await holderAndWaiter();
  await sleep(5 * LEASE);
  expect(waiter.has('entered')).toBe(false);
  await holder.leave();
  await waiter.next('entered');
  await waiter.leave();
});

it("lets a waiter in within lease + 0.5 s of the holder's death", async () => {
  const { holder, waiter, held } = await holderAndWaiter();
  await holder.kill();
  const killedAt = clock();
  const succession = await waiter.next('entered');
  expect(succession.at - killedAt).toBeLessThan(LEASE + 500);
  expect(succession.token).toBeGreaterThan(held.token);
});

it('tells a process that was stopped and continued, at once, that its lock is lost', async () => {
  const pair = await holderAndWaiter();
  pair.holder.process.kill('SIGSTOP');
  const succession = await pair.waiter.next('entered');
  pair.holder.tell('probe');
  pair.holder.process.kill('SIGCONT');
  expect(await pair.holder.next('probed')).toMatchObject({ held: false, aborted: true });
  const { lastHeld } = await expectCleanLoss(pair, succession, 'expired');
  expect(lastHeld).toBeLessThan(succession.at);
});

it('tells a process whose event loop was blocked, before any timer has run', async () => {
  const pair = await holderAndWaiter();
  const file = join(redis().directory, 'unblock');
  pair.holder.tell('block', { until: file });
  const succession = await pair.waiter.next('entered');
  writeFileSync(file, '');
  expect(await pair.holder.next('probed')).toMatchObject({ held: false, aborted: true });
  await expectCleanLoss(pair, succession, 'expired');
});

it.each([
  ['DEL', ['lock:{k}']],
  ['FLUSHALL', []],
])('rejects the call whose lock %s took away, and the next token is larger', async (command, args) => {
  const pair = await holderAndWaiter();
  await redis().client.call(command, ...args);
  const succession = await pair.waiter.next('entered');
  expect(await pair.holder.next('aborted')).toMatchObject({ reason: 'removed' });
  await expectCleanLoss(pair, succession, 'removed');
});

it('finds a deleted lock at release, when no renewal came in between', async () => {
  const [holder] = await start(1, { lease: '60s' });
  await holder.enter();
  await redis().client.del('lock:{k}');
  holder.tell('finish');
  expect(await holder.next('rejected')).toMatchObject({ code: 'LOCK_LOST', reason: 'removed' });
});

it('gives rising tokens across FLUSHALL and a restart, to processes that never saw the last one', async () => {
  const replicas = await start(3);
  const tokens = [];
  const wipes = [
    () => redis().client.flushall(),
    async () => (await redis().kill(), redis().resume()),
    () => undefined,
  ];
  for (const [index, replica] of replicas.entries()) {
    tokens.push((await replica.enter()).token);
    await replica.leave();
    await wipes[index]();
  }
  expect(tokens.every(Number.isSafeInteger)).toBe(true);
  expect(tokens[1]).toBeGreaterThan(tokens[0]);
  expect(tokens[2]).toBeGreaterThan(tokens[1]);
});

it('sends nothing for a hold once it has ended', async () => {
  const [holder] = await start(1);
  await holder.enter();
  await holder.leave();
  await redis().client.config('RESETSTAT');
  await sleep(LEASE);
  expect(await redis().client.info('commandstats')).not.toMatch(/cmdstat_eval/);
});

it('returns store keys, subscriptions and heap to where they began after a million keys', async () => {
  const [replica] = await start(1, { lease: '30s' });
  const { client } = redis();
  const footprint = async () => [
    await client.dbsize(),
    await client.pubsub('CHANNELS'),
    await client.pubsub('NUMPAT'),
  ];

  // The first calls pay for compiled code and connections.
  replica.tell('churn', { from: -20_000, to: 0 });
  const before = await replica.next('churned');
  const began = await footprint();
  replica.tell('churn', { from: 0, to: 1_000_000 });
  const after = await replica.next('churned', 170_000);

  expect(after.ran).toBe(1_000_000);
  await until(async () => (await client.dbsize()) === 0);
  expect(await footprint()).toEqual(began);
  // Two bytes for each key: less than any way of remembering them takes.
  expect(after.heap - before.heap).toBeLessThan(2_000_000);
}, 180_000);
