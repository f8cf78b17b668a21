// If one of these fails, a version of Nest has changed something that src/nest-internals.ts relies on.
import { Global, Inject, Module, Scope } from '@nestjs/common';
import { DiscoveryModule, DiscoveryService, ModulesContainer } from '@nestjs/core';
import {
  countGlobalModulesWith,
  importedProvider,
  instancesOf,
  watchScopedFactory,
} from '../../src/nest-internals.js';
import { useApps } from './app.js';

const { boot } = useApps();
const TOKEN = Symbol('token');

async function explore(metadata) {
  const app = await boot({ ...metadata, imports: [DiscoveryModule, ...(metadata.imports ?? [])] });
  return {
    app,
    find: (token) =>
      app
        .get(DiscoveryService)
        .getProviders()
        .find((each) => each.token === token),
  };
}

it.each([Scope.REQUEST, Scope.TRANSIENT])(
  "Nest calls a scoped factory through the provider's metatype (%s)",
  async (scope) => {
    const { app, find } = await explore({ providers: [{ provide: TOKEN, scope, useFactory: () => ({}) }] });
    const seen = [];
    watchScopedFactory(find(TOKEN), (result) => seen.push(result));
    const made = await app.resolve(TOKEN);
    expect(seen).toHaveLength(1);
    expect(seen[0]).toBe(made);
  },
);

it("Nest lists each consumer's instance of a transient provider", async () => {
  class Consumer {
    @Inject(TOKEN) value;
  }
  const { app, find } = await explore({
    providers: [Consumer, { provide: TOKEN, scope: Scope.TRANSIENT, useFactory: () => ({}) }],
  });
  expect(instancesOf(find(TOKEN))).toContain(app.get(Consumer).value);
});

it("Nest's container shows what a module imports, and which modules are global", async () => {
  @Module({ providers: [{ provide: TOKEN, useValue: 'local' }] })
  class Local {}
  @Global()
  @Module({ providers: [{ provide: TOKEN, useValue: 'global' }] })
  class Everywhere {}
  class Consumer {}
  const { app, find } = await explore({ imports: [Local, Everywhere], providers: [Consumer] });
  expect(importedProvider(find(Consumer), TOKEN).instance).toBe('local');
  expect(countGlobalModulesWith(app.get(ModulesContainer), TOKEN)).toBe(1);
});
