import { BullModule, getQueueToken, Processor, WorkerHost } from '@nestjs/bullmq';
import { Inject } from '@nestjs/common';
import type { Job } from 'bullmq';
import { DistributedLockModule, Locked, LockService } from 'nestjs-distributed-lock';
import { Room, useApps } from '../nest/app.js';
import { useRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';

const redis = useRedis();
const { boot } = useApps();
const room = new Room();

@Processor('invoices', { concurrency: 5 })
class InvoiceProcessor extends WorkerHost {
  @Locked('customer:<job.data.customer>')
  async process(job: Job) {
    await room.visit();
  }
}

@Processor('reminders')
class ReminderProcessor extends WorkerHost {
  @Locked('customer:<job.data.customer>', { wait: 0 })
  async process(job: Job) {
    return 'sent';
  }
}

async function replica(name: string, processor) {
  const app = await boot({
    imports: [
      BullModule.forRoot({ connection: { host: '127.0.0.1', port: redis().port } }),
      BullModule.registerQueue({ name }),
      DistributedLockModule.forRoot({ redis: redis().url }),
    ],
    providers: [processor],
  });
  return { queue: app.get(getQueueToken(name)), locks: app.get(LockService) };
}

it('runs one job of a customer at a time across two workers', async () => {
  const [{ queue }] = [
    await replica('invoices', InvoiceProcessor),
    await replica('invoices', InvoiceProcessor),
  ];
  await queue.addBulk(Array(20).fill({ name: 'bill', data: { customer: 7 } }));
  await until(async () => (await queue.getCompletedCount()) === 20);
  expect(room.most).toBe(1);
});

it('fails the attempt on a busy lock, so that BullMQ tries the job again', async () => {
  const { queue, locks } = await replica('reminders', ReminderProcessor);
  const rival = await locks.acquire('customer:8');
  const { id } = await queue.add('remind', { customer: 8 }, { attempts: 1000, backoff: 50 });
  await until(async () => (await queue.getJob(id)).attemptsMade > 0);
  expect(await queue.getJob(id)).toMatchObject({ failedReason: 'The lock is busy.', returnvalue: null });

  await rival.release();
  await until(async () => (await queue.getJob(id)).returnvalue === 'sent');
});

@Processor('exports')
class ExportProcessor extends WorkerHost {
  @Inject(LockService) locks;

  async process(job: Job) {
    const lock = await this.locks.resume(job.data.ticket);
    await lock.release();
    return lock.token;
  }
}

it('hands a lock from an app that then closes to a worker in another', async () => {
  const api = await boot({ imports: [DistributedLockModule.forRoot({ redis: redis().url })] });
  const lock = await api.get(LockService).acquire('export:1');
  const ticket = await lock.handOff({ ttl: '1 min' });
  await api.close();

  const { queue, locks } = await replica('exports', ExportProcessor);
  expect(await locks.tryAcquire('export:1')).toBeNull();
  const [first, repeat] = await queue.addBulk(Array(2).fill({ name: 'export', data: { ticket } }));
  await until(() => repeat.isFailed());
  expect((await queue.getJob(first.id)).returnvalue).toBeGreaterThan(lock.token);
  expect((await queue.getJob(repeat.id)).failedReason).toMatch(/^The lock was lost/);
  expect(await locks.inspect('export:1')).toBeNull();
});
