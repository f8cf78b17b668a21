import { STATUS_CODES } from 'node:http';
import { type ArgumentsHost, Catch, type ExceptionFilter, Inject, Logger } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost } from '@nestjs/core';
import { throwError } from 'rxjs';
import { LockError } from '../lib/errors.js';

/** Answers lock errors that no filter of the app has caught, without showing keys or the store's address. */
@Catch(LockError)
export class LockErrorFilter implements ExceptionFilter<LockError> {
  private readonly logger = new Logger('DistributedLock');

  constructor(
    @Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost,
    @Inject(ApplicationConfig) config: ApplicationConfig,
  ) {
    // Nest tries the filter added last first. As an APP_FILTER, ours would be added after the app's own.
    config.addGlobalFilter(this);
  }

  catch(error: LockError, host: ArgumentsHost): unknown {
    const { statusCode, code } = error;
    const message = error.expose ? error.message : STATUS_CODES[statusCode];
    // A busy lock is normal, and a store that is down is logged once rather than for each request.
    if (statusCode === 500) this.logger.error(error.message, error.stack);

    if (host.getType() === 'rpc') return throwError(() => ({ status: 'error', code, message }));
    if (host.getType() !== 'http') throw Object.assign(new Error(message), { extensions: { code } });
    const { httpAdapter } = this.adapterHost;
    const response: unknown = host.switchToHttp().getResponse();
    if (httpAdapter.isHeadersSent(response)) httpAdapter.end(response);
    else httpAdapter.reply(response, { statusCode, code, message }, statusCode);
    return undefined;
  }
}
