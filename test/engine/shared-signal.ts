import { AsyncLocalStorage } from 'node:async_hooks';
import { LockEngine, MemoryLockStore } from 'nestjs-distributed-lock/core';
import { sleep } from '../support/wait.js';

// Makes calls with one long-lived signal, and counts the callers' contexts that cannot be collected afterwards.
const engine = new LockEngine({ store: new MemoryLockStore() });
const requests = new AsyncLocalStorage();
const { signal } = new AbortController();
const contexts: WeakRef<object>[] = [];

function serve() {
  const context = {};
  contexts.push(new WeakRef(context));
  return requests.run(context, () => engine.withLock('k', () => undefined, { signal }));
}

void (async () => {
  await engine.ping();
  for (let count = 0; count < 3; count++) await serve();
  await engine.withLock('k', () => sleep(10));
  global.gc();
  process.send({
    type: 'counted',
    reachable: contexts.filter((each) => each.deref()).length,
    aborted: signal.aborted,
  });
})();
