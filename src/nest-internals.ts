import type { DiscoveryService, ModulesContainer } from '@nestjs/core';

// What the decorators need from Nest's container and no public API gives. test/nest/nest-internals.spec.ts checks each.

/** Nest's record of one provider or controller. */
export type ProviderRecord = ReturnType<DiscoveryService['getProviders']>[number];

/** The instances that exist so far: one, or one for each consumer of a transient provider. */
export function instancesOf(provider: ProviderRecord): unknown[] {
  return [provider, ...provider.getStaticTransientInstances()].map((host): unknown => host?.instance);
}

/** Shows `see` each later result of a request-scoped or transient `useFactory`. Discovery never sees those. */
export function watchScopedFactory(provider: ProviderRecord, see: (result: unknown) => void): void {
  if (!provider.inject || (!provider.isTransient && provider.isDependencyTreeStatic())) return;
  const factory = provider.metatype as (...args: unknown[]) => unknown;
  provider.metatype = async (...args: unknown[]) => {
    const result = await factory(...args);
    see(result);
    return result;
  };
}

/** The provider of `token` in a module that the provider's own module imports directly. */
export function importedProvider({ host }: ProviderRecord, token: symbol): ProviderRecord | undefined {
  return [...(host?.imports ?? [])].find((each) => each.hasProvider(token))?.getProviderByKey(token);
}

export function countGlobalModulesWith(modules: ModulesContainer, token: symbol): number {
  return [...modules.values()].filter((each) => each.isGlobal && each.hasProvider(token)).length;
}
