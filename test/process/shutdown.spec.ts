import { until } from '../support/wait.js';
import { useReplicas } from './replicas.js';

const { redis, start, inspect, waiting } = useReplicas();

async function expectExitByItself(replica) {
  await until(() => replica.process.exitCode !== null);
  expect([await replica.exited, replica.output]).toEqual([0, '']);
}

it('lets holders finish and release, rejects waiters, and exits by itself', async () => {
  const [closing, other] = await start(2, { lease: '60s', shutdownTimeout: '60s' });
  await Promise.all([closing.enter(), other.enter({ key: 'theirs' })]);
  closing.tell('hold', { id: 'behind its own' });
  closing.tell('hold', { id: 'behind another', key: 'theirs' });
  other.tell('hold', { id: 'successor' });
  await Promise.all([waiting(2), waiting(1, 'theirs')]);

  closing.tell('close');
  const closed = { code: 'LOCK_UNAVAILABLE', reason: 'closed' };
  expect([await closing.next('rejected'), await closing.next('rejected')]).toMatchObject([closed, closed]);
  closing.tell('hold', { id: 'late', key: 'free' });
  expect(await closing.next('rejected')).toMatchObject({ id: 'late', ...closed });
  expect([closing.has('closed'), closing.has('aborted'), other.has('entered')]).toEqual([
    false,
    false,
    false,
  ]);

  await closing.leave();
  await expectExitByItself(closing);
  expect(await other.next('entered')).toMatchObject({ id: 'successor' });
  expect((await inspect('theirs')).waiting).toBe(0);
});

it('aborts work that outlasts shutdownTimeout, and leaves its lock to expire rather than release it', async () => {
  const [closing, other] = await start(2, { lease: '60s', shutdownTimeout: 200 });
  await closing.enter();
  other.tell('hold');
  await waiting(1);

  closing.tell('close');
  await closing.next('closed');
  expect(await closing.next('aborted')).toMatchObject({ reason: 'shutdown' });
  expect((await inspect()).holders).toMatchObject([{ pid: closing.process.pid }]);
  expect(other.has('entered')).toBe(false);

  closing.tell('finish');
  expect(await closing.next('rejected')).toMatchObject({ code: 'LOCK_LOST', reason: 'shutdown' });
  await expectExitByItself(closing);
});

it('exits by itself when Redis has gone, with a holder and a waiter', async () => {
  const [closing] = await start(1, { lease: '60s' });
  await closing.enter();
  closing.tell('hold', { id: 'waiter' });
  await waiting(1);
  await redis().kill();
  try {
    closing.tell('close');
    await closing.next('rejected');
    await closing.leave();
    await expectExitByItself(closing);
  } finally {
    await redis().resume();
  }
});
