import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { LOCK_INTERCEPTOR } from './constants.js';
import { bind, lockedMethodsOf } from './decorators/binding.js';
import type { LockInterceptor } from './lock.interceptor.js';

/** Finds the app's locked methods at boot. */
@Injectable()
export class LockExplorer implements OnModuleInit {
  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(LOCK_INTERCEPTOR) private readonly interceptor: LockInterceptor,
  ) {}

  /** Binds what Nest injects nothing into (`useValue`, `useFactory`), and refuses locks that the store lacks. */
  onModuleInit(): void {
    for (const wrapper of [...this.discovery.getProviders(), ...this.discovery.getControllers()]) {
      const instance: unknown = wrapper.instance;
      if (typeof instance !== 'object' || instance === null) continue;
      const methods = lockedMethodsOf(instance);
      if (methods.length > 0) bind(instance, this.interceptor);
      for (const method of methods) this.interceptor.termsOf(method);
    }
  }
}
