import { randomBytes } from 'node:crypto';
import { Test } from '@nestjs/testing';
import {
  DistributedLockModule,
  JobService,
  LockService,
  type LockStore,
  SingletonCron,
} from 'nestjs-distributed-lock';
import { LOCK_ENGINE } from '../../src/constants.js';
import { until } from './wait.js';

/** Shows that three apps on one store run each tick of a 1 ms job exactly once, and share pauses. It takes about five seconds. */
export async function expectCronOnce(createStore: () => LockStore | Promise<LockStore>) {
  const prefix = `cron-${randomBytes(6).toString('hex')}:`;
  const store = await createStore();
  const events = [];
  let runs = 0;

  class Tasks {
    @SingletonCron('* * * * * *')
    async count() {
      runs++;
    }
  }

  const apps = await Promise.all(
    [1, 2, 3].map(() =>
      Test.createTestingModule({
        imports: [DistributedLockModule.forRoot({ store, prefix })],
        providers: [Tasks],
      }).compile(),
    ),
  );
  try {
    for (const app of apps) {
      await app.get(LOCK_ENGINE).ping();
      app.get(LockService).events$.subscribe((event) => event.type.startsWith('job-') && events.push(event));
    }
    await Promise.all(apps.map((app) => app.init()));
    await until(() => events.length >= 4, 20_000);
    const [first, second] = apps.map((app) => app.get(JobService));
    await first.pause('other');
    expect(await second.list()).toMatchObject([
      { name: 'Tasks.count', tick: expect.any(Number), paused: false },
      { name: 'other', paused: true },
    ]);
    expect(await second.resume('other')).toBe(true);
    expect(await first.list()).toHaveLength(1);
  } finally {
    await Promise.all(apps.map((app) => app.close()));
  }

  expect(events).toMatchObject(events.map((_, i) => ({ type: 'job-ran', tick: events[0].tick + i * 1000 })));
  expect(runs).toBe(events.length);
}
