import { Inject, Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { LOCK_INTERCEPTOR } from './constants.js';
import { bind, closeApp, interceptorOf, lockedMethodsOf, openApp } from './decorators/binding.js';
import type { LockInterceptor } from './lock.interceptor.js';

type Provider = ReturnType<DiscoveryService['getProviders']>[number];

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
      if (provider.inject && (provider.isTransient || !provider.isDependencyTreeStatic())) {
        this.bindResults(provider);
      }
      // A lock that the store lacks stops the boot, rather than failing its first call.
      for (const instance of instancesOf(provider)) {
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

  /** A scoped factory goes on making instances that discovery never sees. */
  private bindResults(provider: Provider): void {
    const factory = provider.metatype as (...args: unknown[]) => unknown;
    provider.metatype = async (...args: unknown[]) => this.bind(await factory(...args));
  }

  private bind(value: unknown): unknown {
    if (hasLocks(value)) bind(value, this.interceptor);
    return value;
  }

  /** Leaves out the modules that import another lock module, which may be on another store. */
  private providers(): Provider[] {
    return [...this.discovery.getProviders(), ...this.discovery.getControllers()].filter(({ host }) => {
      const source = [...(host?.imports ?? [])].find((each) => each.hasProvider(LOCK_INTERCEPTOR));
      return !source || source.getProviderByKey(LOCK_INTERCEPTOR).instance === this.interceptor;
    });
  }
}

function instancesOf(provider: Provider): object[] {
  const hosts = [provider, ...provider.getStaticTransientInstances()];
  return hosts.map((host): unknown => host?.instance).filter(hasLocks);
}

function hasLocks(value: unknown): value is object {
  return typeof value === 'object' && value !== null && lockedMethodsOf(value).length > 0;
}
