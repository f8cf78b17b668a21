export { setTimeout as sleep } from 'node:timers/promises';
export { deferred, until } from '../../lib/testing/wait.js';
