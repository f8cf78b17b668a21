import { Inject, Module, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { JOB_SCHEDULER } from './constants.js';
import type { JobScheduler } from './job.scheduler.js';

// Jobs use other providers, so they must start after all of those and stop before any. Nest calls hooks in the order
// of each module's distance from the root, and a global module such as ours starts first and is destroyed last.
// These two modules are not global, and put themselves at either end of that order. Nest has no public way to do
// that, so this file sets `distance`. The tests of starting and closing fail if that stops working.

abstract class JobLifecycle implements OnModuleDestroy {
  constructor(
    private readonly modules: ModulesContainer,
    distance: number,
  ) {
    for (const module of modules.values()) if (module.metatype === new.target) module.distance = distance;
  }

  async onModuleDestroy(): Promise<void> {
    await Promise.all(this.schedulers().map((scheduler) => scheduler.stop()));
  }

  /** Looked up, since to inject them would tie this module to our module's place in the order. */
  protected schedulers(): JobScheduler[] {
    return [...this.modules.values()].flatMap(
      (module) => (module.providers.get(JOB_SCHEDULER)?.instance as JobScheduler | undefined) ?? [],
    );
  }
}

/** Starts last. From Nest 11 on, it is destroyed first. */
@Module({})
export class DistributedLockOuterModule extends JobLifecycle implements OnApplicationBootstrap {
  constructor(@Inject(ModulesContainer) modules: ModulesContainer) {
    super(modules, -1);
  }

  async onApplicationBootstrap(): Promise<void> {
    await Promise.all(this.schedulers().map((scheduler) => scheduler.start()));
  }
}

/** In Nest 10, it is destroyed first. */
@Module({})
export class DistributedLockInnerModule extends JobLifecycle {
  constructor(@Inject(ModulesContainer) modules: ModulesContainer) {
    super(modules, Infinity);
  }
}
