import { MemoryLockStore, RedisLockStore } from 'nestjs-distributed-lock';
import { expectCronOnce } from '../support/cron-once.js';
import { useRedis } from '../support/redis-server.js';

const redis = useRedis();

describe('three apps run each tick once', () => {
  it.concurrent('in memory', () => expectCronOnce(() => new MemoryLockStore()));
  it.concurrent('on Redis', () => expectCronOnce(() => new RedisLockStore(redis().url)));
});
