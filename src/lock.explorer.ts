import { Inject, Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { LOCK_INTERCEPTOR } from './constants.js';
import { bind, closeApp, interceptorOf, lockedMethodsOf, openApp } from './decorators/binding.js';
import type { LockInterceptor } from './lock.interceptor.js';
import { importedProvider, instancesOf, type ProviderRecord, watchScopedFactory } from './nest-internals.js';

/** Finds the app's instances that have locked methods, and binds those that Nest injects nothing into. */
@Injectable()
export class LockExplorer implements OnModuleInit, OnApplicationShutdown {
  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(LOCK_INTERCEPTOR) private readonly interceptor: LockInterceptor,
  ) {
    openApp(interceptor, () => this.bindProviders());
    this.bindProviders();
  }

  onModuleInit(): void {
    this.bindProviders();
    for (const provider of this.providers()) {
      watchScopedFactory(provider, (result) => this.bind(result));
      // A lock that the store lacks stops the boot, rather than failing its first call.
      for (const instance of instancesOf(provider).filter(hasLocks)) {
        for (const method of lockedMethodsOf(instance)) interceptorOf(instance, method).termsOf(method);
      }
    }
  }

  onApplicationShutdown(): void {
    closeApp(this.interceptor);
  }

  private bindProviders(): void {
    for (const instance of this.providers().flatMap(instancesOf)) this.bind(instance);
  }

  private bind(value: unknown): void {
    if (hasLocks(value)) bind(value, this.interceptor);
  }

  /** Leaves out the modules that import another lock module, which may be on another store. */
  private providers(): ProviderRecord[] {
    return [...this.discovery.getProviders(), ...this.discovery.getControllers()].filter((provider) => {
      const imported = importedProvider(provider, LOCK_INTERCEPTOR);
      return !imported || imported.instance === this.interceptor;
    });
  }
}

function hasLocks(value: unknown): value is object {
  return typeof value === 'object' && value !== null && lockedMethodsOf(value).length > 0;
}
