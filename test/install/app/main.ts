import 'reflect-metadata';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DistributedLockModule, LockService, type RedisSource, SingletonCron } from 'nestjs-distributed-lock';
import { StockService } from './stock.service.js';

let ticked: () => void;
const firstTick = new Promise<void>((resolve) => (ticked = resolve));

@Injectable()
class Jobs {
  @SingletonCron('* * * * * *')
  async tick(): Promise<void> {
    ticked();
  }
}

@Module({
  imports: [DistributedLockModule.forRoot({ redis: process.env.REDIS_URL, lease: 'PT30S' })],
  providers: [StockService, Jobs],
})
class AppModule {}

// With ioredis installed, its options are checked.
// @ts-expect-error -- A port is a number.
export const mistake: RedisSource = { host: 'cache', port: true };

async function main(): Promise<void> {
  const start = () => NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  // Two apps, so that only Redis can keep their calls apart.
  const apps = [await start(), await start()];
  const stock = { count: 10 };
  const keys = await Promise.all([...apps, ...apps].map((app) => app.get(StockService).deduct('tea', stock)));
  {
    await using lock = await apps[0].get(LockService).acquire('report');
    const rival = await apps[1].get(LockService).tryAcquire('report');
    console.log(JSON.stringify({ left: stock.count, key: keys[0], held: lock.held, rival }));
  }
  await firstTick;
  await Promise.all(apps.map((app) => app.close()));
}

void main();
