import type { ServerResponse } from 'node:http';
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
    const type = host.getType<string>();
    // Queue consumers and the like answer no client, and their own error handling needs the real error.
    if (type !== 'http' && type !== 'rpc' && type !== 'graphql') throw error;
    const { statusCode, code, message } = error.getResponse();
    // A busy lock is normal, and a store that is down is logged once rather than for each request.
    if (statusCode === 500) this.logger.error(error.message, error.stack);

    if (type === 'rpc') return throwError(() => ({ status: 'error', code, message }));
    if (type === 'graphql') throw Object.assign(new Error(message), { extensions: { code } });
    const response = host.switchToHttp().getResponse<ServerResponse & { raw?: ServerResponse }>();
    const raw = response.raw ?? response;
    if (!raw.headersSent)
      this.adapterHost.httpAdapter.reply(response, { statusCode, code, message }, statusCode);
    // Ending it would pass a partial body off as complete.
    else if (!raw.writableEnded) raw.destroy();
    return undefined;
  }
}
