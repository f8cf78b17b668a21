// One replica in a process of its own, with a clock that is `skew` ms off. It reports what its jobs do.
import 'reflect-metadata';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cron, Interval, ScheduleModule } from '@nestjs/schedule';
import { DistributedLockModule, LockService, SingletonCron, WhileLeader } from 'nestjs-distributed-lock';
import { LOCK_ENGINE } from '../../src/constants.js';

const settings = JSON.parse(process.argv[2]);
const { redis, prefix, lease, kinds = ['own'], expression = '* * * * * *', takes = 1 } = settings;
const report = (message) => process.connected && process.send({ ...message, time: trueTime() });

const trueTime = Date.now;
let skew = settings.skew ?? 0;
globalThis.Date = new Proxy(Date, {
  construct: (target, args, newTarget) =>
    Reflect.construct(target, args.length > 0 ? args : [trueTime() + skew], newTarget),
  get: (target, key) => (key === 'now' ? () => trueTime() + skew : target[key]),
});

const DECORATORS = {
  own: (name) => [SingletonCron(expression, { name })],
  unnamed: () => [SingletonCron(expression)],
  retried: (name) => [SingletonCron(expression, { name, retryInterrupted: 1 })],
  cron: (name) => [Cron(expression), SingletonCron({ name })],
  interval: (name) => [Interval(1000), SingletonCron({ name })],
  leader: (name) => [WhileLeader(name)],
};

class Tasks {
  constructor(@Inject(LockService) readonly locks: LockService) {}
}

for (const job of kinds) {
  const value = async function (this: Tasks) {
    const { signal, token } = this.locks.current();
    report({ type: 'started', job, token });
    await (job === 'leader' ? once(signal, 'abort') : sleep(takes));
    report({ type: 'ended', job });
  };
  const descriptor = { value, configurable: true, writable: true };
  Object.defineProperty(Tasks.prototype, job, descriptor);
  Object.defineProperty(
    Tasks.prototype,
    job,
    Reflect.decorate(DECORATORS[job](job), Tasks.prototype, job, descriptor),
  );
}

@Module({
  imports: [ScheduleModule.forRoot(), DistributedLockModule.forRoot({ redis, prefix, lease })],
  providers: [Tasks],
})
class AppModule {}

async function main() {
  // Loading takes a different time in each process, so the parent says when to boot.
  report({ type: 'loaded' });
  await once(process, 'message');
  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error', 'warn'] });
  app.get(LockService).events$.subscribe((event) => event.type.startsWith('job-') && report(event));
  await app.get(LOCK_ENGINE).ping();
  process.on('message', async (message: { skew?: number }) => {
    if (message.skew !== undefined) return (skew = message.skew);
    report({ type: 'closing' });
    await app.close();
    process.send({ type: 'closed' }, () => process.disconnect());
  });
  report({ type: 'ready' });
}

void main();
