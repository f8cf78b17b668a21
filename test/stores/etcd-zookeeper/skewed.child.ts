// A replica whose wall clock is off. It tries for a lock once whenever it is told to.
import { LockEngine } from 'nestjs-distributed-lock/core';

const { module: storeModule, port, prefix, skew, lease } = JSON.parse(process.argv[2]);
const trueNow = Date.now;
Date.now = () => trueNow() + skew;

const store = module.require(storeModule).createStore({ port });
const engine = new LockEngine({ store, prefix, lease });
process.on('message', async ({ key, keep }) => {
  const lock = await engine.tryAcquire(key);
  if (!keep) await lock?.release();
  const { now } = await engine.registry.readRecord('clock');
  process.send({ type: 'tried', token: lock?.token, clockError: now - trueNow() });
});
void engine.ping().then(() => process.send({ type: 'ready' }));
