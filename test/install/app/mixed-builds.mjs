// As when an ES module app uses a CommonJS library that has locked methods, and the other way round.
import 'reflect-metadata';
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { NestFactory } from '@nestjs/core';
import * as esm from 'nestjs-distributed-lock';

const cjs = createRequire(import.meta.url)('nestjs-distributed-lock');
assert.notEqual(cjs.Locked, esm.Locked);

for (const [library, host] of [
  [cjs, esm],
  [esm, cjs],
]) {
  class Orders {
    async place(id) {
      return id;
    }
  }
  const method = Object.getOwnPropertyDescriptor(Orders.prototype, 'place');
  library.Locked('order:<id>', { wait: 0 })(Orders.prototype, 'place', method);
  Object.defineProperty(Orders.prototype, 'place', method);
  const injected = { provide: 'injected', inject: [library.LockService], useFactory: (locks) => locks };

  const imports = [host.DistributedLockModule.forRoot({ redis: process.env.REDIS_URL })];
  const root = { module: class App {}, imports, providers: [Orders, injected] };
  const app = await NestFactory.createApplicationContext(root, { logger: ['error'] });
  const rival = await app.get('injected').acquire('order:1');
  const error = await app
    .get(Orders)
    .place(1)
    .catch((thrown) => thrown);
  for (const build of [library, host]) {
    assert(error instanceof build.LockBusyError && error instanceof build.LockError);
    assert(!(error instanceof build.LockLostError));
    assert.equal(app.get(build.LockService), app.get('injected'));
    assert(app.get(build.JobService));
  }
  await rival.release();
  assert.equal(await app.get(Orders).place(1), 1);
  await app.close();
}
