import type * as Ioredis from 'ioredis';
import { LockUsageError } from '../../errors.js';

/**
 * Loads ioredis when a Redis store first needs it, so that an app on another store does not have to install it.
 * Only `require` can do that at once, so the ES module build uses the CommonJS build of this file.
 */
export function loadIoredis(): typeof Ioredis {
  try {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- In a try block, bundlers treat it as optional.
    return require('ioredis') as typeof Ioredis;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') throw error;
    throw new LockUsageError('Locks on Redis need the package ioredis. Run: npm install ioredis');
  }
}
