import { Redis } from 'ioredis5';
import { RedisLockStore } from 'nestjs-distributed-lock';
import { describeContract } from '../support/contract.js';
import { useRedis } from '../support/redis-server.js';

const redis = useRedis();

describeContract(
  "RedisLockStore on the app's ioredis 5 client",
  () =>
    new RedisLockStore(new Redis(redis().url, { lazyConnect: true, keyPrefix: 'app:', stringNumbers: true })),
);
