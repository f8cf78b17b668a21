import { redisBackend } from '../backend.js';
import { startReplica } from './replica.js';

// A replica must not outlive the demo, even one that was killed.
process.once('disconnect', () => process.kill(process.pid));

const { REDIS_URL = '', SHOP_PREFIX = '', REPLICA = '' } = process.env;
void startReplica(redisBackend(REDIS_URL, SHOP_PREFIX), REPLICA).then(async (app) => {
  app.enableShutdownHooks();
  process.send?.(await app.getUrl());
});
