import { join } from 'node:path';
import { RedisLockStore } from 'nestjs-distributed-lock/core';
import { times } from '../../lib/testing/fleet.js';
import { useChildren } from '../support/child.js';
import { useRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { useFleets } from './support.js';

const newFleet = useFleets();
const startChild = useChildren();
const redis = useRedis();

it('keeps nothing of the earlier calls in a chain where each starts the next before it ends', async () => {
  const child = startChild(join(__dirname, 'relay.ts'), { calls: 200 }, { execArgv: ['--expose-gc'] });
  expect((await child.next('counted')).reachable).toBeLessThan(10);
});

it('does not make Redis read every barred request on each later call', async () => {
  const waiters = 500;
  const app = await newFleet(new RedisLockStore(redis().url)).replica();
  const cancel = new AbortController();
  app.wire.fault = ({ type }) => (type === 'acquire' ? 'fail' : undefined);
  const calls = times(waiters, () =>
    app.acquire('k', { fair: true, signal: cancel.signal }).catch(() => undefined),
  );
  await until(() => app.wire.sent.length >= waiters);
  cancel.abort();
  await calls;
  await until(() => app.wire.sent.filter(({ type }) => type === 'release').length === waiters);
  app.wire.fault = () => undefined;
  await app.withLock('k', () => undefined);

  await redis().client.config('RESETSTAT');
  await app.withLock('k', () => undefined);
  const [, reads = 0] = /cmdstat_hget:calls=(\d+)/.exec(await redis().client.info('commandstats')) ?? [];
  expect(Number(reads)).toBeLessThan(waiters / 10);
});

it("keeps no caller's async context alive through a signal that outlives the calls", async () => {
  const child = startChild(join(__dirname, 'shared-signal.ts'), {}, { execArgv: ['--expose-gc'] });
  expect((await child.next('counted')).reachable).toBe(0);
});
