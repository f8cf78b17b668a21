import { sleep, until } from '../support/wait.js';
import { clock } from './clock.js';
import { LEASE, useReplicas } from './replicas.js';

const { redis, start, inspect, waiting } = useReplicas();

it('takes [a, b], [b, a] and [b] from three processes with no deadlock and no lost update', async () => {
  const replicas = await start(3, { lease: '30s' });
  const lists = [['a', 'b'], ['b', 'a'], ['b']];
  replicas.forEach((replica, index) => replica.tell('count', { keys: lists[index], callers: 4, rounds: 50 }));
  await Promise.all(replicas.map((replica) => replica.next('counted', 50_000)));

  expect(await redis().client.mget('a', 'b')).toEqual(['400', '600']);
  const tokens = (await redis().client.lrange('tokens', 0, -1)).map(Number);
  expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
});

it('frees every key of a multi-lock whose holder was killed', async () => {
  const [holder, waiter] = await start(2);
  await holder.enter({ how: 'several', key: ['a', 'b', 'c'] });
  waiter.tell('hold', { how: 'several', key: ['c', 'b', 'a'] });
  await waiting(1, 'a');
  await holder.kill();
  const killedAt = clock();
  expect((await waiter.next('entered')).at - killedAt).toBeLessThan(LEASE + 500);
});

it.each(['SIGKILL', 'SIGSTOP'])(
  'lets 500 fair waiters in by arrival, within 2 s of a %s to some of them',
  async (signal) => {
    const [a, b, doomed] = await start(3, { lease: '30s' });
    await a.enter();
    const expected = [];
    for (let group = 0; group < 50; group++) {
      const replica = [doomed, a, b, doomed, b][group % 5];
      const tickets = Array.from({ length: 10 }, (_, index) => `${group}.${index}`);
      if (replica !== doomed) expected.push(...tickets);
      replica.tell('queue', { tickets });
      await replica.next('queued');
    }
    await waiting(500);

    doomed.process.kill(signal);
    const { at: releasedAt } = await a.leave();
    const entered = () => redis().client.lrange('entered', 0, -1);
    await until(async () => (await entered()).length > 0);
    expect(clock() - releasedAt).toBeLessThan(2000);
    await until(async () => (await entered()).length >= expected.length);
    expect(await entered()).toEqual(expected);
  },
);

it("returns a killed holder's permit after its lease, and no other", async () => {
  const [living, doomed, waiter] = await start(3);
  const how = 'semaphore';
  await Promise.all([living.enter({ how }), doomed.enter({ how })]);
  for (const id of ['first', 'second']) waiter.tell('hold', { how, id });
  await waiting(2);
  await doomed.kill();
  const killedAt = clock();

  expect((await waiter.next('entered')).at - killedAt).toBeLessThan(LEASE + 500);
  await waiting(1);
  expect(waiter.has('entered')).toBe(false);
  await living.leave();
  await waiter.next('entered');
});

it("lets a dead reader expire without cutting a live one's hold, or being kept alive by it", async () => {
  const [living, doomed, writer] = await start(3);
  await Promise.all([living.enter({ how: 'read' }), doomed.enter({ how: 'read' })]);
  writer.tell('hold');
  await waiting(1);
  await doomed.kill();

  await sleep(LEASE + 500);
  expect((await inspect()).holders).toMatchObject([{ pid: living.process.pid }]);
  expect(writer.has('entered')).toBe(false);
  await living.leave();
  await writer.next('entered');
});
