export { LockTracingModule, type LockTracingOptions } from './lock-tracing.module.js';
