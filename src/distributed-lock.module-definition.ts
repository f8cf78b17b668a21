import { ConfigurableModuleBuilder } from '@nestjs/common';
import type { EngineOptions } from '../lib/engine-options.js';

/** Options of `DistributedLockModule`. Give either `redis` or `store`. */
export type DistributedLockOptions = EngineOptions;

export const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<DistributedLockOptions>()
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createLockOptions')
    .setExtras<{ isGlobal?: boolean }>({ isGlobal: true }, (definition, { isGlobal }) => ({
      ...definition,
      global: isGlobal ?? true,
    }))
    .build();
