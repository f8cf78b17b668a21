import 'reflect-metadata';
import { createRequire } from 'node:module';
import { connect } from './clients.mjs';

const PACKAGE = 'nestjs-distributed-lock';

const DECORATORS = {
  exclusive: ({ Locked }) => Locked('bench:<key>'),
  read: ({ ReadLock }) => ReadLock('bench:<key>'),
  fair: ({ Locked }) => Locked('bench:<key>', { fair: true }),
  multi: ({ Locked }) => Locked('bench:<key[]>'),
  semaphore: ({ Semaphore }) => Semaphore('bench:<key>', { permits: 8 }),
  // The released version has none.
  once: ({ RunOnce }) => RunOnce?.('bench:<key>'),
};

/** A provider with a locked method for each of `modes`. */
function defineShop(locks, modes) {
  class Shop {}
  for (const mode of modes) {
    const decorator = DECORATORS[mode](locks);
    if (!decorator) continue;
    const value = function (key, body) {
      return body();
    };
    Object.defineProperty(
      Shop.prototype,
      mode,
      Reflect.decorate([decorator], Shop.prototype, mode, { value }),
    );
  }
  return Shop;
}

async function storeOptions(locks, target) {
  if (target.redlock) return { store: new locks.RedlockStore(target.urls) };
  if (!target.store)
    return { redis: target.cluster ? connect(target, { lazyConnect: true }) : target.urls[0] };
  const { entry, name, source } = target.store;
  return { store: new (await import(PACKAGE + entry))[name](source) };
}

/** A Nest app with default options. */
export async function createApp(target, imports = [], entry = PACKAGE) {
  const locks = await import(entry);
  // The released version has its own copy of Nest.
  const resolver = createRequire(entry === PACKAGE ? import.meta.url : entry);
  const { NestFactory } = await import(resolver.resolve('@nestjs/core'));
  // A mode that the store lacks would stop the boot.
  const Shop = defineShop(locks, target.redlock || target.store ? ['exclusive'] : Object.keys(DECORATORS));
  const root = {
    module: class Bench {},
    imports: [locks.DistributedLockModule.forRoot(await storeOptions(locks, target)), ...imports],
    providers: [Shop],
  };
  const app = await NestFactory.createApplicationContext(root, { logger: ['error', 'warn'] });
  const service = app.get(locks.LockService);
  // On a server that has only just started, the first call waits for the grace to end.
  await service.withLock(`ready:${process.pid}`, () => undefined);
  return { app, shop: app.get(Shop), service };
}

export async function open({ target, variant, entry }) {
  const imports =
    variant === 'metrics' ? [(await import(`${PACKAGE}/prometheus`)).LockMetricsModule.forRoot()] : [];
  const { shop, service } = await createApp(target, imports, entry);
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
