import { HttpException } from '@nestjs/common';
import { LockBusyError, LockDuplicateError, LockError, LockUnavailableError } from '../lib/errors.js';

/**
 * Makes the errors that mean 409 or 503 instances of `HttpException`, so that an app's catch-all filter keeps their
 * status. They cannot extend it, because the engine works without Nest. The other errors stay unexpected ones,
 * which such a filter logs.
 */
export function makeHttpExceptions(): void {
  const members = Object.getOwnPropertyDescriptors(LockError.prototype) as PropertyDescriptorMap;
  const base = Object.create(HttpException.prototype, members) as object;
  for (const type of [LockBusyError, LockDuplicateError, LockUnavailableError]) {
    Object.setPrototypeOf(type.prototype, base);
  }
}
