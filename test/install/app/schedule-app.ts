// Jobs rely on the metadata keys of @nestjs/schedule and on the order of Nest's hooks. Neither is public.
import 'reflect-metadata';
import { deepEqual } from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cron, Interval, ScheduleModule } from '@nestjs/schedule';
import { DistributedLockModule, LockService, SingletonCron } from 'nestjs-distributed-lock';

const faults = new Set<string>();
let booted = false;
let running = 0;

@Injectable()
class Database {
  async onApplicationBootstrap(): Promise<void> {
    await sleep(1500);
    booted = true;
  }

  onModuleDestroy(): void {
    if (running > 0) faults.add('a provider was destroyed under a running tick');
  }
}

@Injectable()
class Jobs {
  @Cron('* * * * * *')
  @SingletonCron()
  byCron(): Promise<void> {
    return this.work();
  }

  @Interval(1000)
  @SingletonCron()
  byInterval(): Promise<void> {
    return this.work();
  }

  private async work(): Promise<void> {
    if (!booted) faults.add('a tick ran before the app had started');
    running++;
    await sleep(400);
    running--;
  }
}

@Module({ providers: [Database] })
class DatabaseModule {}

@Module({
  imports: [
    ScheduleModule.forRoot(),
    DistributedLockModule.forRoot({ redis: process.env.REDIS_URL, prefix: 'schedule:' }),
    DatabaseModule,
  ],
  providers: [Jobs, Database],
})
class AppModule {}

async function main(): Promise<void> {
  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  const ran = new Set<string>();
  app.get(LockService).events$.subscribe((event) => event.type === 'job-ran' && ran.add(event.job));
  const deadline = Date.now() + 30_000;
  while ((ran.size < 2 || running === 0) && Date.now() < deadline) await sleep(10);
  await app.close();
  deepEqual([...ran].map((name) => /\w+$/.exec(name)?.[0]).sort(), ['byCron', 'byInterval']);
  deepEqual([...faults], []);
}

void main();
