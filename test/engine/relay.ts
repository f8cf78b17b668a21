import { LockEngine, MemoryLockStore } from 'nestjs-distributed-lock/core';
import { sleep } from '../support/wait.js';

// Locks hand over hand, and from inside the last call counts the locks that cannot be collected.
const { calls } = JSON.parse(process.argv[2]);
const engine = new LockEngine({ store: new MemoryLockStore() });
const locks: WeakRef<object>[] = [];

function step(index: number, letPreviousGo = () => undefined) {
  void engine.withLock(`node:${index}`, async (lock) => {
    locks.push(new WeakRef(lock));
    letPreviousGo();
    if (index < calls) return new Promise<void>((resolve) => step(index + 1, resolve));
    await sleep(10);
    global.gc();
    process.send({ type: 'counted', reachable: locks.filter((each) => each.deref()).length });
  });
}

step(0);
