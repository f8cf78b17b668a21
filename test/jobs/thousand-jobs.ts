// Prints how soon after their tick 1,000 jobs on three replicas have run:
//   node --require ./test/support/register.cjs test/jobs/thousand-jobs.ts
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { RedisServer } from '../support/redis-server.js';
import { sleep, until } from '../support/wait.js';
import { Replicas } from './replicas.js';

const JOBS = 1000;
const PERIOD = 5000;

/** Runs three replicas for `count` whole ticks, and describes each. */
export async function thousandJobs(replicas: Replicas, count: number) {
  const children = await replicas.load(...Array(3).fill({ copies: JOBS, expression: '*/5 * * * * *' }));
  await replicas.boot(...children);
  const first = Math.ceil(Date.now() / PERIOD) * PERIOD;
  const ticks = Array.from({ length: count }, (_, index) => first + index * PERIOD);
  await sleep(ticks.at(-1) + 1000 - Date.now());
  const runsOf = (tick) => replicas.reports('job-ran').filter((run) => run.tick === tick);
  await until(() => runsOf(ticks.at(-1)).length >= JOBS);
  await replicas.close();

  const bodies = replicas.reports('started').length;
  const ran = replicas.reports('job-ran').length;
  return ticks.map(runsOf).map((runs) => ({
    runs: runs.length,
    distinctJobs: new Set(runs.map(({ job }) => job)).size,
    unclaimedRuns: bodies - ran,
    lastEndedAfterMs: runs.at(-1).time - runs.at(-1).tick,
    byReplica: children.map((child) => runs.filter((run) => run.child === child).length).join(' '),
  }));
}

async function main() {
  const findRedis = join(__dirname, '../../scripts/find-redis.mjs');
  process.env.REDIS_SERVER = execFileSync(process.execPath, [findRedis], { encoding: 'utf8' }).trim();
  const redis = await RedisServer.start();
  const replicas = new Replicas(redis.url);
  try {
    console.table(await thousandJobs(replicas, 4));
  } finally {
    await replicas.kill();
    await redis.stop();
  }
}

if (require.main === module) void main();
