import { ConfigurableModuleBuilder, type ConfigurableModuleCls } from '@nestjs/common';
import type { EngineOptions } from '../lib/engine-options.js';
import { parseFlag } from '../lib/option-checks.js';
import { LOCK_OPTIONS } from './constants.js';

/** Options of `DistributedLockModule`. Give either `redis` or `store`. */
export interface DistributedLockOptions extends EngineOptions {
  /** With `false`, this process takes no ticks and does not try to become leader. Default: `true`. */
  jobs?: boolean | undefined;
}

// The inferred type would be declared with import attributes, which TypeScript before 5.3 cannot parse.
export const ConfigurableModuleClass: ConfigurableModuleCls<
  DistributedLockOptions,
  'forRoot',
  'createLockOptions',
  { isGlobal?: boolean }
> = new ConfigurableModuleBuilder<DistributedLockOptions>({
  optionsInjectionToken: LOCK_OPTIONS,
})
  .setClassMethodName('forRoot')
  .setFactoryMethodName('createLockOptions')
  .setExtras<{ isGlobal?: boolean }>({ isGlobal: true }, (definition, { isGlobal }) => ({
    ...definition,
    global: parseFlag('isGlobal', isGlobal ?? true),
  }))
  .build().ConfigurableModuleClass;
