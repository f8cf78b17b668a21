import { type DynamicModule, Module } from '@nestjs/common';
import { DiscoveryModule, ModulesContainer } from '@nestjs/core';
import { LockEngine } from '../lib/engine/engine.js';
import { LockUsageError } from '../lib/errors.js';
import { LOCK_ENGINE, LOCK_INTERCEPTOR, LOCK_OPTIONS } from './constants.js';
import {
  ConfigurableModuleClass,
  type DistributedLockOptions,
} from './distributed-lock.module-definition.js';
import { makeHttpExceptions } from './http-exceptions.js';
import { IntegrationsExplorer } from './integrations/integrations.explorer.js';
import { LockErrorFilter } from './lock-error.filter.js';
import { LockExplorer } from './lock.explorer.js';
import { LockInterceptor } from './lock.interceptor.js';
import { LockLifecycle } from './lock.lifecycle.js';
import { LockLogger } from './lock.logger.js';
import { LockService } from './lock.service.js';
import { countGlobalModulesWith } from './nest-internals.js';
import { JOB_SCHEDULER } from './scheduling/constants.js';
import { DistributedLockInnerModule, DistributedLockOuterModule } from './scheduling/job.lifecycle.js';
import { JobScheduler } from './scheduling/job.scheduler.js';
import { JobService } from './scheduling/job.service.js';

makeHttpExceptions();

/** Import it once, with `forRoot` or `forRootAsync`. It is global unless `isGlobal` is `false`. */
@Module({
  imports: [DiscoveryModule, DistributedLockInnerModule, DistributedLockOuterModule],
  providers: [
    {
      provide: LOCK_ENGINE,
      inject: [ModulesContainer, { token: LOCK_OPTIONS, optional: true }],
      useFactory: (modules: ModulesContainer, options?: DistributedLockOptions) => {
        const engineOptions = { ...expectObject(options) };
        expectOneGlobal(modules);
        delete engineOptions.jobs;
        return new LockEngine(engineOptions);
      },
    },
    { provide: LOCK_INTERCEPTOR, useClass: LockInterceptor },
    LockService,
    LockExplorer,
    IntegrationsExplorer,
    { provide: JOB_SCHEDULER, useClass: JobScheduler },
    JobService,
    LockLifecycle,
    LockLogger,
    LockErrorFilter,
  ],
  exports: [LockService, JobService, LOCK_INTERCEPTOR, LOCK_ENGINE, JOB_SCHEDULER],
})
export class DistributedLockModule extends ConfigurableModuleClass {
  static override forRoot(options: DistributedLockOptions & { isGlobal?: boolean }): DynamicModule {
    // Before version 12, Nest fails on anything else with a message that names no cause.
    return super.forRoot(expectObject(options));
  }
}

function expectOneGlobal(modules: ModulesContainer): void {
  if (countGlobalModulesWith(modules, LOCK_ENGINE) <= 1) return;
  throw new LockUsageError(
    'DistributedLockModule is imported more than once as a global module, so the order of imports would choose the store. ' +
      'Import it once. For a second store, give that import isGlobal: false, in the module that uses it. ' +
      'To test a whole app, override LOCK_OPTIONS instead of adding DistributedLockTestingModule.',
  );
}

function expectObject<T extends object>(options: T | undefined): T {
  if (typeof options === 'object' && options !== null) return options;
  throw new LockUsageError(
    'DistributedLockModule got no options object. Import it once, in the root module, as ' +
      'DistributedLockModule.forRoot({ redis: url }) or with forRootAsync. It is global, so other modules need no import.',
  );
}
