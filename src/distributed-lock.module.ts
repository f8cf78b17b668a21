import { Module } from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { LockEngine } from '../lib/engine/engine.js';
import { LOCK_ENGINE, LOCK_INTERCEPTOR } from './constants.js';
import {
  ConfigurableModuleClass,
  type DistributedLockOptions,
  MODULE_OPTIONS_TOKEN,
} from './distributed-lock.module-definition.js';
import { LockErrorFilter } from './lock-error.filter.js';
import { LockExplorer } from './lock.explorer.js';
import { LockInterceptor } from './lock.interceptor.js';
import { LockLifecycle } from './lock.lifecycle.js';
import { LockLogger } from './lock.logger.js';
import { LockService } from './lock.service.js';

/** Import it once, with `forRoot` or `forRootAsync`. It is global unless `isGlobal` is `false`. */
@Module({
  imports: [DiscoveryModule],
  providers: [
    {
      provide: LOCK_ENGINE,
      inject: [MODULE_OPTIONS_TOKEN],
      useFactory: (options: DistributedLockOptions) => new LockEngine(options),
    },
    { provide: LOCK_INTERCEPTOR, useClass: LockInterceptor },
    LockService,
    LockExplorer,
    LockLifecycle,
    LockLogger,
    LockErrorFilter,
  ],
  exports: [LockService, LOCK_INTERCEPTOR, LOCK_ENGINE],
})
export class DistributedLockModule extends ConfigurableModuleClass {}
