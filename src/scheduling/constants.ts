// Registered symbols, so that the CommonJS and ES module builds find each other's.

/** Provides the app's `JobScheduler`. */
export const JOB_SCHEDULER = Symbol.for('nestjs-distributed-lock:jobs');
/** Metadata of a prototype: the jobs and leaders that it declares. */
export const DECLARATIONS = Symbol.for('nestjs-distributed-lock:declarations');
/** Names the property through which the methods of an instance reach what runs them. */
export const RUNNERS = Symbol.for('nestjs-distributed-lock:runners');
/** Names a global: the `@SingletonCron()` methods whose `@Cron` or `@Interval` has yet to be taken over. */
export const PENDING_TAKEOVERS = Symbol.for('nestjs-distributed-lock:takeovers');
