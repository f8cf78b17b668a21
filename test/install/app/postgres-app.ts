// An app on PostgreSQL alone, which has not installed ioredis.
import 'reflect-metadata';
import { throws } from 'node:assert/strict';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DistributedLockModule, RedisLockStore } from 'nestjs-distributed-lock';
import { PostgresLockStore } from 'nestjs-distributed-lock/postgres';
import { StockService } from './stock.service.js';

@Module({
  imports: [DistributedLockModule.forRoot({ store: new PostgresLockStore(process.env.DATABASE_URL) })],
  providers: [StockService],
})
class AppModule {}

async function main(): Promise<void> {
  throws(() => new RedisLockStore(process.env.REDIS_URL), /npm install ioredis/);
  const start = () => NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  const apps = [await start(), await start()];
  const stock = { count: 10 };
  await Promise.all([...apps, ...apps].map((app) => app.get(StockService).deduct('tea', stock)));
  console.log(JSON.stringify({ left: stock.count }));
  await Promise.all(apps.map((app) => app.close()));
}

void main();
