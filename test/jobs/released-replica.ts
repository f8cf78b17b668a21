// A replica of the released version, with the same job as replica.ts has for the kind `unnamed`, and the same messages.
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { join } from 'node:path';

const { redis, prefix, released } = JSON.parse(process.argv[2]);
const load = createRequire(join(released, 'package.json'));
load('reflect-metadata');
const { Module } = load('@nestjs/common');
const { NestFactory } = load('@nestjs/core');
const { DistributedLockModule, LockService, SingletonCron } = load('./dist/cjs/src/index.js');
const report = (message) => process.send({ ...message, time: Date.now() });

class Tasks {
  @SingletonCron('* * * * * *')
  unnamed() {
    report({ type: 'started', job: 'unnamed' });
  }
}

@Module({ imports: [DistributedLockModule.forRoot({ redis, prefix })], providers: [Tasks] })
class AppModule {}

async function main() {
  report({ type: 'loaded' });
  await once(process, 'message');
  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  app.get(LockService).events$.subscribe((event) => event.type.startsWith('job-') && report(event));
  report({ type: 'ready' });
  await once(process, 'message');
  await app.close();
  process.disconnect();
}

void main();
