import { AsyncResource } from 'node:async_hooks';

const resolved = Promise.resolve();
let due: (() => void)[] = [];

function runDue(): void {
  const tasks = due;
  due = [];
  for (const task of tasks) task();
}

/**
 * The way back to a caller: like a promise, it runs the next step in the async context where it was made, and off
 * the stack of whoever resumes it. It is cheaper, because all that are resumed together share one microtask.
 */
export class Continuation {
  private readonly context = new AsyncResource('DistributedLockCall');

  /** `step` must not throw. */
  resume<T>(step: (value: T) => void, value: T): void {
    if (due.push(() => this.context.runInAsyncScope(step, undefined, value)) === 1)
      void resolved.then(runDue);
  }
}
