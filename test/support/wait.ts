export { setTimeout as sleep } from 'node:timers/promises';
export { deferred, until } from '../../lib/testing/wait.js';

export function blockEventLoop(duration: number) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, duration);
}
