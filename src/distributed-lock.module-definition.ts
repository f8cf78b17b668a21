import { ConfigurableModuleBuilder } from '@nestjs/common';
import type { EngineOptions } from '../lib/engine-options.js';
import { parseFlag } from '../lib/option-checks.js';
import { LOCK_OPTIONS } from './constants.js';

/** Options of `DistributedLockModule`. Give either `redis` or `store`. */
export type DistributedLockOptions = EngineOptions;

export const { ConfigurableModuleClass } = new ConfigurableModuleBuilder<DistributedLockOptions>({
  optionsInjectionToken: LOCK_OPTIONS,
})
  .setClassMethodName('forRoot')
  .setFactoryMethodName('createLockOptions')
  .setExtras<{ isGlobal?: boolean }>({ isGlobal: true }, (definition, { isGlobal }) => ({
    ...definition,
    global: parseFlag('isGlobal', isGlobal ?? true),
  }))
  .build();
