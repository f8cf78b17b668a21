import { LockEngine } from 'nestjs-distributed-lock';
import { Scheduler } from '../../lib/jobs/scheduler.js';
import { RedisServer } from '../support/redis-server.js';
import { sleep, until } from '../support/wait.js';

const MINUTE = 60_000;

/** Two apps on a Redis of their own. Their job has one tick, and `fault` strikes half a second before it. */
async function tickWith(
  replicaCount: number,
  fault: (primary: RedisServer, replica: RedisServer) => unknown,
) {
  const primary = await RedisServer.start('--repl-diskless-sync-delay', '0');
  const replicas = await Promise.all(
    Array.from({ length: replicaCount }, () =>
      RedisServer.start('--replicaof', '127.0.0.1', String(primary.port)),
    ),
  );
  const engines = [1, 2].map(() => new LockEngine({ redis: primary.url, lease: 2000 }));
  const schedulers = engines.map((engine) => new Scheduler(engine));
  const events = [];
  const body = jest.fn();
  try {
    await primary.client.set('in step', 1);
    await until(async () => (await primary.client.wait(replicaCount, 100)) === replicaCount, MINUTE);
    for (const engine of engines) {
      engine.events.subscribe((event) => /^job-(?!delayed)/.test(event.type) && events.push(event));
      await engine.withLock('connected', () => undefined);
    }
    const tick = new Date(Math.ceil(Date.now() / 1000) * 1000 + 1000);
    const expression = `${tick.getUTCSeconds()} ${tick.getUTCMinutes()} ${tick.getUTCHours()} * * *`;
    for (const scheduler of schedulers) {
      scheduler.add('nightly', expression, body, { timeZone: 'UTC' });
      await scheduler.start();
    }
    await sleep(Number(tick) - 500 - Date.now());
    await fault(primary, replicas[0]);
    await until(() => events.length > 0, MINUTE);
    // Long enough for the other app to have had its answer too.
    await sleep(1000);
    expect(events).toMatchObject([{ type: 'job-ran', tick: Number(tick) }]);
    expect(body).toHaveBeenCalledTimes(1);
  } finally {
    await Promise.all(schedulers.map((scheduler) => scheduler.stop()));
    await Promise.all(engines.map((engine) => engine.close()));
    await Promise.all([primary, ...replicas].map((server) => server.stop()));
  }
}

describe('a tick runs once, late, when just before it', () => {
  jest.setTimeout(2 * MINUTE);

  it.concurrent('Redis restarts', () =>
    tickWith(0, async (primary) => {
      await primary.kill();
      await sleep(2000);
      await primary.resume();
    }),
  );

  it.concurrent('Redis is blocked for 4 s', () =>
    tickWith(0, async (primary) => {
      primary.signal('SIGSTOP');
      await sleep(4000);
      primary.signal('SIGCONT');
    }),
  );

  it.concurrent('one of two replicas dies', () => tickWith(2, (_, replica) => replica.kill()));

  it.concurrent('one of two replicas freezes', () => tickWith(2, (_, replica) => replica.signal('SIGSTOP')));
});
