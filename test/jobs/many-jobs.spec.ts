import { LockEngine } from 'nestjs-distributed-lock';
import { Scheduler } from '../../lib/jobs/scheduler.js';
import { useRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';

const JOBS = 10_000;
const redis = useRedis();

it('10,000 jobs that are due in the same second on three replicas each run once, within a minute', async () => {
  const engines = [1, 2, 3].map(() => new LockEngine({ redis: redis().url }));
  const schedulers = engines.map((engine) => new Scheduler(engine));
  const runs = new Uint8Array(JOBS);
  const counts = {};
  const count = ({ type }) => /^job-(?!delayed)/.test(type) && (counts[type] = (counts[type] ?? 0) + 1);
  for (const { events } of engines) events.subscribe(count, { routine: false });

  /** Gives their tick. A job that is added after its tick has missed it, so a busy machine needs a longer lead. */
  function addAll(lead: number): number {
    const tick = new Date(Math.ceil(Date.now() / 1000) * 1000 + lead);
    const expression = `${tick.getUTCSeconds()} ${tick.getUTCMinutes()} ${tick.getUTCHours()} * * *`;
    for (const scheduler of schedulers) {
      for (const id of runs.keys()) {
        scheduler.remove(`invoice:${id}`);
        scheduler.add(`invoice:${id}`, expression, () => runs[id]++, { timeZone: 'UTC' });
      }
    }
    return Date.now() < Number(tick)
      ? Number(tick)
      : addAll(2 * (lead + Math.ceil((Date.now() - Number(tick)) / 1000) * 1000));
  }

  try {
    await Promise.all(schedulers.map((scheduler) => scheduler.start()));
    const tick = addAll(2000);
    await until(() => counts['job-ran'] >= JOBS, tick + 60_000 - Date.now());
  } finally {
    await Promise.all(schedulers.map((scheduler) => scheduler.stop()));
    await Promise.all(engines.map((engine) => engine.close()));
  }
  expect(counts).toEqual({ 'job-ran': JOBS });
  expect(new Set(runs)).toEqual(new Set([1]));
}, 150_000);
