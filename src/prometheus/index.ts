export { LockMetricsModule, type LockMetricsOptions } from './lock-metrics.module.js';
