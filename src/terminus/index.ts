export { type LockHealth, LockHealthIndicator } from './lock.health.js';
