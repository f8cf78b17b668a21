import {
  ConfigurableModuleBuilder,
  type ConfigurableModuleHost,
  type DynamicModule,
  Inject,
  Module,
} from '@nestjs/common';
import { trace, type TracerProvider } from '@opentelemetry/api';
import type { LockEngine } from '../../lib/engine/engine.js';
import { checkOptionNames, parseFlag } from '../../lib/option-checks.js';
import { LOCK_ENGINE } from '../constants.js';
import { LockTracer } from './lock-tracer.js';

/** Options of `LockTracingModule`. */
export interface LockTracingOptions {
  /** Default: the global one. */
  tracerProvider?: TracerProvider | undefined;
  /** Adds the keys, which often hold user ids, to spans as `lock.keys`. Default: `false`. */
  recordKeys?: boolean | undefined;
}

const definition: ConfigurableModuleHost<LockTracingOptions, 'forRoot', 'createLockTracingOptions'> =
  new ConfigurableModuleBuilder<LockTracingOptions>()
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createLockTracingOptions')
    .build();

/** Adds a `lock.wait` and a `lock.hold` span to the trace of each lock call. */
@Module({})
export class LockTracingModule extends definition.ConfigurableModuleClass {
  static override forRoot(options: LockTracingOptions = {}): DynamicModule {
    return super.forRoot(options);
  }

  /** @internal */
  constructor(
    @Inject(LOCK_ENGINE) engine: LockEngine,
    @Inject(definition.MODULE_OPTIONS_TOKEN) options: LockTracingOptions,
  ) {
    super();
    checkOptionNames('LockTracingModule', options, ['tracerProvider', 'recordKeys']);
    const tracer = (options.tracerProvider ?? trace).getTracer('nestjs-distributed-lock');
    new LockTracer(tracer, parseFlag('recordKeys', options.recordKeys ?? false)).attach(engine.events);
  }
}
