import { hostname } from 'node:os';
import { join } from 'node:path';
import timers from 'node:timers';
import { filter, firstValueFrom, lastValueFrom, toArray } from 'rxjs';
import { useChildren } from '../support/child.js';
import { useRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { useApps } from './app.js';

const redis = useRedis();
const boot = useApps();
const spawn = useChildren();
const first = (locks, type) =>
  firstValueFrom<object>(locks.events$.pipe(filter((event) => event['type'] === type)));

it('tells of each call from wait to release, and completes when the app closes', async () => {
  const { module, locks } = await boot();
  const all = lastValueFrom(locks.events$.pipe(toArray()));
  const lock = await locks.acquire(['b', 'a'], { name: 'pair' });
  await locks.tryAcquire('a', { mode: 'read' });
  await lock.release();
  await module.close();

  const events = await all;
  const time = expect.any(Number);
  const pair = { call: events[0].call, keys: ['a', 'b'], name: 'pair', mode: 'exclusive' };
  const caller = 'events.spec.ts';
  const reader = { call: pair.call + 1, keys: ['a'], name: caller, mode: 'read' };
  expect(events).toEqual([
    { type: 'waiting', ...pair },
    { type: 'acquired', token: lock.token, waited: time, resumed: false, ...pair },
    { type: 'waiting', ...reader },
    { type: 'busy', waited: time, wait: 0, method: caller, ...reader },
    { type: 'released', token: lock.token, heldFor: time, ...pair },
  ]);
  expect(await lastValueFrom(locks.events$.pipe(toArray()))).toEqual([]);
});

it('tells of the waiters and holders that closing ends, before it completes', async () => {
  const { module, locks } = await boot();
  await locks.acquire('k');
  const waiter = locks.acquire('k').catch(() => undefined);
  const all = lastValueFrom(locks.events$.pipe(toArray()));
  await Promise.all([module.close(), waiter]);
  expect(await all).toMatchObject([
    { type: 'failed', error: { reason: 'closed' } },
    { type: 'lost', reason: 'shutdown' },
  ]);
});

it('tells of renewals, a long hold, an outage and its end, and logs the trouble', async () => {
  const { locks, log } = await boot({ redis: redis().url, lease: 1500, longHold: 100 });
  const [renewed, long, failed, lost, down, up] =
    'renewed held-too-long renewal-failed lost store-down store-up'
      .split(' ')
      .map((type) => first(locks, type));
  const { token } = await locks.acquire('k', { name: 'n' });
  expect(await renewed).toEqual({ type: 'renewed', key: 'k', name: 'n' });
  expect(await long).toMatchObject({ token, keys: ['k'] });
  await redis().kill();
  expect(await failed).toMatchObject({ key: 'k', error: { message: expect.any(String) } });
  expect(await lost).toMatchObject({ token, reason: 'expired' });
  await down;
  await redis().resume();
  expect((await up)['downFor']).toBeGreaterThan(0);

  const lines = log.map(({ level, text }) => `${level} ${text}`);
  for (const line of [
    /^warn n on k has been held for \d/,
    /^warn n on k was not renewed: /,
    /^error n on k: The lock was lost: its lease ran out/,
    /^error The lock store is down: /,
    /^log The lock store is back after \d/,
  ])
    expect(lines).toContainEqual(expect.stringMatching(line));
});

it('builds no routine events until someone subscribes, or after they have left', async () => {
  const { locks, engine } = await boot();
  const emit = jest.spyOn(engine.events, 'emit');
  await locks.withLock('k', () => undefined);
  locks.events$.subscribe().unsubscribe();
  await locks.withLock('k', () => undefined);
  expect(emit).not.toHaveBeenCalled();
});

it("runs subscribers as strangers to the caller's holds", async () => {
  const { locks } = await boot();
  await locks.withLock('outer', async () => {
    let attempt;
    const subscription = locks.events$.subscribe(() => {
      subscription.unsubscribe();
      attempt = locks.tryAcquire('outer');
    });
    await locks.withLock('inner', () => undefined);
    expect(await attempt).toBeNull();
  });
});

it('survives subscribers that throw or reject, and warns once of each', async () => {
  const child = spawn(join(__dirname, 'throwing-listeners.ts'));
  expect(await child.next('done')).toMatchObject({ calls: 50, heard: 150, handled: 'piped' });
  expect(await child.exited).toBe(0);
  expect(child.output.match(/LockListenerWarning/g)).toHaveLength(7);
});

describe('the log', () => {
  it('is silent while all is well', async () => {
    const { locks, log } = await boot();
    locks.events$.subscribe();
    await locks.withLock('k', () => locks.detached(() => locks.tryAcquire('k')));
    await locks.withLock('cron:job', () => locks.detached(() => locks.tryAcquire('cron:job', { wait: 5 })));
    await locks.withLock('k', () => undefined);
    expect(log).toEqual([]);
  });

  it('names the key, the method and the holder when a wait runs out, a few times', async () => {
    const { module, locks, log } = await boot();
    await locks.acquire('stock:tea', { name: 'Stock.count' });
    const deduct = () => locks.tryAcquire(['free', 'stock:tea'], { wait: 20, name: 'Stock.deduct' });
    for (let call = 0; call < 5; call++) await deduct();
    await until(() => log.length === 3);
    const line = 'Stock.deduct on free, stock:tea gave up after waiting 20ms.';
    expect(log[0].text).toMatch(
      `${line} stock:tea is held by Stock.count on ${hostname()} (pid ${process.pid}, taken `,
    );
    await module.close();
    expect(log.map(({ text }) => text)).toContain(`${line} (the last of 2 such events)`);
  });

  it('shows the control characters of a key as text', async () => {
    const { locks, log } = await boot();
    const key = 'a\n\x1b[2Jb';
    await locks.acquire([key, 'w', 'x', 'y', 'z'], { name: 'n' });
    await locks.forceRelease(key);
    await until(() => log.length);
    expect(log[0].text).toBe(
      String.raw`n on $'a\x0a\x1b[2Jb', w, x and 2 more: The lock was lost: it was released by force from ${hostname()}.`,
    );
  });

  it('gives jobs and unlocked runs their levels', async () => {
    const { engine, log } = await boot();
    const [error, tick] = [new Error('cause'), { job: 'J.run', tick: 0 }];
    engine.events.emit({ type: 'job-ran', duration: 1, ...tick });
    engine.events.emit({ type: 'job-failed', duration: 1, error, ...tick });
    engine.events.emit({ type: 'job-failed', duration: 1, error: null, ...tick });
    engine.events.emit({ type: 'job-skipped', reason: 'overlap', ...tick });
    engine.events.emit({ type: 'job-skipped', reason: 'unavailable', error, ...tick });
    engine.events.emit({ type: 'ran-unlocked', error, keys: ['k'], name: 'n', mode: 'exclusive' });
    const skipped = 'Job J.run skipped the tick of 1970-01-01T00:00:00.000Z';
    expect(log).toEqual([
      { level: 'error', text: 'Job J.run failed: cause', stack: error.stack },
      { level: 'error', text: 'Job J.run failed: null' },
      { level: 'warn', text: `${skipped}: an earlier run has not ended.` },
      { level: 'error', text: `${skipped}: cause` },
      { level: 'warn', text: 'n on k ran unlocked: cause' },
    ]);
  });

  it('takes a few lines for 100,000 holds lost at once, and counts them all', async () => {
    const { module, locks, log } = await boot({ lease: '5 min' });
    for (let batch = 0; batch < 100; batch++) {
      const ids = Array.from({ length: 1000 }, (_, index) => batch * 1000 + index);
      await Promise.all(ids.map((id) => locks.acquire(`k${id}`, { name: `n${id}` })));
    }
    await module.close();
    const counts = log.map(({ text }) => Number(/the last of (\d+)/.exec(text)?.[1] ?? 1));
    expect(counts.reduce((sum, count) => sum + count)).toBe(100_000);
    expect(log.length).toBeLessThan(30);
  });

  it('sums up a flood within its window, hides no other name behind it, and ends on the true state', async () => {
    const { engine, log } = await boot();
    const error = new Error('cause');
    const setTimer = jest.spyOn(timers, 'setTimeout');
    for (const name of [...Array(1000).fill('loud'), 'quiet']) {
      engine.events.emit({ type: 'store-down', error });
      engine.events.emit({ type: 'ran-unlocked', error, keys: ['k'], name, mode: 'exclusive' });
      engine.events.emit({ type: 'store-up', downFor: 5 });
    }
    expect(log).toHaveLength(7);
    expect(log[6].text).toMatch(/^quiet /);
    expect(setTimer.mock.calls).toEqual([[expect.any(Function), 10_000]]);
    const [[endWindow]] = setTimer.mock.calls;
    setTimer.mockRestore();
    endWindow();
    expect(log.slice(7).map(({ text }) => text)).toEqual([
      'The lock store is back after 5ms. (the last of 1999 such events)',
      'loud on k ran unlocked: cause (the last of 997 such events)',
    ]);
  });
});
