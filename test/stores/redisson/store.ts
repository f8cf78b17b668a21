import { RedissonLockStore } from 'nestjs-distributed-lock/core';

/** The shared tests keep apart by the module's prefix, which Redisson's names leave out unless told. */
export function createStore({ redis }) {
  const storeFor = (namePrefix: string) => new RedissonLockStore(redis, { namePrefix });
  return {
    connect: (context) => storeFor(`${context.prefix}/`).connect(context),
    whyUnsupported: (lock) => storeFor('').whyUnsupported(lock),
  };
}
