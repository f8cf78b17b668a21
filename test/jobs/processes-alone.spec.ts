// This needs the processors to itself, so unlike the tests of processes.spec.ts it overlaps with none.
import { LockEngine } from 'nestjs-distributed-lock';
import { useRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { Replicas } from './replicas.js';

const redis = useRedis();

jest.setTimeout(90_000);

let fleet: Replicas;
beforeEach(() => (fleet = new Replicas(redis().url)));
afterEach(() => fleet.kill());

it('a leader is replaced within 200 ms of a clean shutdown, and within its lease of being killed', async () => {
  const lease = 1500;
  const observer = new LockEngine({ redis: redis().url, prefix: fleet.prefix });
  await fleet.start(...Array(3).fill({ kinds: ['leader'], lease }));
  await until(async () => (await observer.registry.inspect('leader'))?.waiting === 2).finally(() =>
    observer.close(),
  );
  const leader = (term: number) => until(() => fleet.reports('started')[term]);
  expect(fleet.reports('started')).toHaveLength(1);

  const first = await leader(0);
  expect(await fleet.close([first.child])).toEqual([0]);
  const second = await leader(1);
  expect(second.time).toBeGreaterThanOrEqual(fleet.reports('ended')[0].time);
  expect(second.time - fleet.reports('closing')[0].time).toBeLessThan(200);

  await second.child.kill();
  const killedAt = Date.now();
  const third = await leader(2);
  expect(third.time - killedAt).toBeLessThan(lease + 500);
  expect([second.token > first.token, third.token > second.token]).toEqual([true, true]);
});
