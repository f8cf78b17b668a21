export type { MetricsRegistry } from './exposition.js';
export { LockMetricsModule, type LockMetricsOptions } from './lock-metrics.module.js';
