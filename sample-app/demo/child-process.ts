import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import type { Cleanup } from './cleanup.js';

/** Gives what `ready` gives, unless the child ends first. The child is stopped at cleanup. */
export function supervise<T>(
  name: string,
  child: ChildProcess,
  ready: Promise<T>,
  cleanup: Cleanup,
): Promise<T> {
  const exited = once(child, 'exit');
  cleanup.add(() => {
    child.kill();
    return exited;
  });
  return Promise.race([ready, exited.then(() => Promise.reject(new Error(`${name} ended while starting.`)))]);
}
