import { RedisLockStore } from 'nestjs-distributed-lock';
import { describeContract } from '../support/contract.js';
import { useRedis } from '../support/redis-server.js';

const redis = useRedis();

describeContract('RedisLockStore', () => new RedisLockStore(redis().url));
