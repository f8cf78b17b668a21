import type { LockOptions } from '../lib/terms.js';
import type { KeyResolver } from './keys/key-resolver.js';

export type Method = (this: unknown, ...args: unknown[]) => unknown;

/** One lock decorator on one method, as worked out when the class was defined. */
export interface LockedMethod {
  /** `Class.method`. */
  readonly title: string;
  /** What the lock goes around: the method, with any decorators written below ours. */
  readonly inner: Method;
  readonly resolveKey: KeyResolver;
  readonly options: LockOptions;
  /** Gives `permits` for one call, in place of those in `options`. */
  readonly permitsOf?: Method;
  /** For `@RunOnce`: how long a success counts, in milliseconds. */
  readonly remember?: number;
  readonly onDuplicate?: 'throw' | 'skip' | Method;
  readonly onBusy: 'throw' | 'skip' | Method;
  readonly onUnavailable: 'throw' | 'skip' | 'run' | Method;
}
