import { join } from 'node:path';
import { useRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { describeStore } from './support/store-suite.js';

const redis = useRedis();

describeStore('RedissonLockStore', {
  module: join(__dirname, 'redisson/store.ts'),
  settings: () => ({ redis: redis().url }),
  async restart() {
    // Only a process that knew the old server holds back for holders to return, so both waiters must have met it.
    await until(async () => {
      const { client } = redis();
      const fields = await Promise.all(
        (await client.keys('*:redisson:state:*')).map((key) => client.hkeys(key)),
      );
      return fields.some((names) => names.filter((name) => name.startsWith('w:')).length === 2);
    });
    await redis().restart();
  },
  keepsHolds: false,
});
