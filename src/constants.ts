// Registered symbols, so that the CommonJS and ES module builds find each other's.

/** Provides the `LockInterceptor`, and names the property through which a decorated instance reaches it. */
export const LOCK_INTERCEPTOR = Symbol.for('nestjs-distributed-lock:interceptor');
/** Provides the options given to `DistributedLockModule`. Override it to put a whole app on another store. */
export const LOCK_OPTIONS = Symbol.for('nestjs-distributed-lock:options');
/** Provides the app's `LockEngine`. */
export const LOCK_ENGINE = Symbol.for('nestjs-distributed-lock:engine');
/** Metadata of a prototype: the locked methods that it declares. */
export const LOCKED_METHODS = Symbol.for('nestjs-distributed-lock:methods');
/** Metadata of a wrapper: the method as its author wrote it. */
export const ORIGINAL_METHOD = Symbol.for('nestjs-distributed-lock:original');
