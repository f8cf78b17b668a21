import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import * as locks from 'nestjs-distributed-lock';
import { connect } from './clients.mjs';

const { DistributedLockModule, Locked, LockService, ReadLock, Semaphore } = locks;

class Shop {
  exclusive(key, body) {
    return body();
  }
  read(key, body) {
    return body();
  }
  fair(key, body) {
    return body();
  }
  multi(keys, body) {
    return body();
  }
  semaphore(key, body) {
    return body();
  }
}
for (const [method, decorator] of Object.entries({
  exclusive: Locked('bench:<key>'),
  read: ReadLock('bench:<key>'),
  fair: Locked('bench:<key>', { fair: true }),
  multi: Locked('bench:<keys[]>'),
  semaphore: Semaphore('bench:<key>', { permits: 8 }),
})) {
  const descriptor = Object.getOwnPropertyDescriptor(Shop.prototype, method);
  Object.defineProperty(
    Shop.prototype,
    method,
    Reflect.decorate([decorator], Shop.prototype, method, descriptor),
  );
}

async function storeOptions(target) {
  if (target.redlock) return { store: new locks.RedlockStore(target.urls) };
  if (!target.store)
    return { redis: target.cluster ? connect(target, { lazyConnect: true }) : target.urls[0] };
  const { entry, name, source } = target.store;
  return { store: new (await import(entry))[name](source) };
}

/** A Nest app with default options. */
export async function createApp(target, imports = []) {
  const root = {
    module: class Bench {},
    imports: [DistributedLockModule.forRoot(await storeOptions(target)), ...imports],
    providers: [Shop],
  };
  const app = await NestFactory.createApplicationContext(root, { logger: ['error', 'warn'] });
  return { app, shop: app.get(Shop), service: app.get(LockService) };
}

export async function open(target, variant) {
  const imports =
    variant === 'metrics'
      ? [(await import('nestjs-distributed-lock/prometheus')).LockMetricsModule.forRoot()]
      : [];
  const { shop, service } = await createApp(target, imports);
  if (variant === 'withLock') return () => (key, body) => service.withLock(key, body);
  if (variant === 'handle') {
    return () => async (key, body) => {
      const lock = await service.acquire(key);
      await body();
      await lock.release();
    };
  }
  return ({ mode }) =>
    mode === 'exclusive'
      ? (key, body, reads) => (reads ? shop.read(key, body) : shop.exclusive(key, body))
      : (key, body) => shop[mode](key, body);
}
