import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import * as locks from 'nestjs-distributed-lock';
import { connect } from './clients.mjs';

const { DistributedLockModule, Locked, LockService, ReadLock, Semaphore } = locks;

const DECORATORS = {
  exclusive: Locked('bench:<key>'),
  read: ReadLock('bench:<key>'),
  fair: Locked('bench:<key>', { fair: true }),
  multi: Locked('bench:<key[]>'),
  semaphore: Semaphore('bench:<key>', { permits: 8 }),
};

/** A provider with a locked method for each of `modes`. */
function defineShop(modes) {
  class Shop {}
  for (const mode of modes) {
    const value = function (key, body) {
      return body();
    };
    Object.defineProperty(
      Shop.prototype,
      mode,
      Reflect.decorate([DECORATORS[mode]], Shop.prototype, mode, { value }),
    );
  }
  return Shop;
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
  // A mode that the store lacks would stop the boot.
  const Shop = defineShop(target.redlock || target.store ? ['exclusive'] : Object.keys(DECORATORS));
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
