import {
  ConfigurableModuleBuilder,
  type ConfigurableModuleHost,
  type DynamicModule,
  Inject,
  Module,
} from '@nestjs/common';
import { register } from 'prom-client';
import type { LockEngine } from '../../lib/engine/engine.js';
import { LockUsageError } from '../../lib/errors.js';
import { checkOptionNames } from '../../lib/option-checks.js';
import { LOCK_ENGINE } from '../constants.js';
import { JOB_SCHEDULER } from '../scheduling/constants.js';
import type { JobScheduler } from '../scheduling/job.scheduler.js';
import { ledgerOf, type MetricsRegistry } from './exposition.js';
import { record } from './recorder.js';

/** Options of `LockMetricsModule`. */
export interface LockMetricsOptions {
  /** A prom-client `Registry`. Default: its global one. */
  registry?: MetricsRegistry | undefined;
}

const definition: ConfigurableModuleHost<LockMetricsOptions, 'forRoot', 'createLockMetricsOptions'> =
  new ConfigurableModuleBuilder<LockMetricsOptions>()
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createLockMetricsOptions')
    .build();

/** Adds the metrics of the app's locks and jobs to a prom-client registry. Serving it is left to the app. */
@Module({})
export class LockMetricsModule extends definition.ConfigurableModuleClass {
  static override forRoot(options: LockMetricsOptions = {}): DynamicModule {
    return super.forRoot(options);
  }

  /** @internal */
  constructor(
    @Inject(LOCK_ENGINE) engine: LockEngine,
    @Inject(JOB_SCHEDULER) jobs: JobScheduler,
    @Inject(definition.MODULE_OPTIONS_TOKEN) options: LockMetricsOptions,
  ) {
    super();
    checkOptionNames('LockMetricsModule', options, ['registry']);
    const { registry = register } = options;
    if (typeof (registry as Partial<MetricsRegistry> | null)?.registerMetric !== 'function') {
      throw new LockUsageError(
        'registry must be a Registry of prom-client. Leave it out to use the global one.',
      );
    }
    record(engine.events, ledgerOf(registry), jobs);
  }
}
