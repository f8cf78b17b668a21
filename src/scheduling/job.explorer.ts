import type { DiscoveryService } from '@nestjs/core';
import { LockUsageError } from '../../lib/errors.js';
import { type Declaration, declarationsOf } from './declaration.js';

/** A declared method of one provider or controller. */
export interface Found<D extends Declaration = Declaration> {
  readonly declaration: D;
  readonly instance: object;
  readonly token: unknown;
  /** `Class.method`, by the class of the instance. */
  readonly title: string;
}

/** Finds the app's jobs and leaders, and refuses those that could never run. */
export function findDeclared(discovery: DiscoveryService): Found[] {
  const found: Found[] = [];
  const seen = new Set<unknown>();
  for (const wrapper of [...discovery.getProviders(), ...discovery.getControllers()]) {
    const instance: unknown = wrapper.instance;
    if (typeof instance !== 'object' || instance === null || wrapper.isAlias || seen.has(instance)) continue;
    seen.add(instance);
    const properties = new Set<unknown>();
    for (const declaration of declarationsOf(instance)) {
      const title = `${instance.constructor.name}.${String(declaration.property)}`;
      if (wrapper.isTransient || !wrapper.isDependencyTreeStatic()) {
        throw new LockUsageError(
          `${title} would never run: its class is transient or request-scoped, or depends on one that is ` +
            'request-scoped, so it has no instance of its own. Move the method to a singleton provider.',
        );
      }
      if (properties.has(declaration.property)) {
        throw new LockUsageError(
          `${title} has more than one @SingletonCron or @WhileLeader. Use a method for each.`,
        );
      }
      properties.add(declaration.property);
      found.push({ declaration, instance, token: wrapper.token, title });
    }
  }
  return found;
}

/** Keeps two methods from sharing a name, under which one would silently take the other's place. */
export class Names {
  private readonly owners = new Map<string, Found>();

  /** Gives `false` for a provider that is listed in several modules and has already been seen. */
  take(name: string, found: Found, advice: string): boolean {
    const owner = this.owners.get(name);
    if (!owner) return Boolean(this.owners.set(name, found));
    if (owner.declaration === found.declaration && owner.token === found.token) return false;
    throw new LockUsageError(
      `it would take the place of ${owner.title} in another provider or method. ${advice}`,
    );
  }
}
