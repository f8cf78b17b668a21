import { Inject, Optional } from '@nestjs/common';
import type { LockOptions } from '../../lib/terms.js';
import { interceptorOf, register } from '../decorators/binding.js';
import { type DecoratedMethod, wrapMethod } from '../decorators/wrap-method.js';
import type { KeyResolver } from '../keys/key-resolver.js';
import type { LockedMethod } from '../locked-method.js';
import { DECLARATIONS, JOB_SCHEDULER, RUNNERS } from './constants.js';

interface Declared {
  readonly prototype: object;
  readonly property: string | symbol;
  /** How a direct call takes the lock. */
  readonly locked: LockedMethod;
}

/** One `@SingletonCron`, as written. It is checked at boot. */
export interface JobDeclaration extends Declared {
  readonly kind: 'job';
  /** `undefined` where a `@Cron` or `@Interval` has the schedule. */
  readonly expression: unknown;
  readonly options: object;
  readonly nameFor: (instance: object) => string;
  readonly hasDefaultName: () => boolean;
}

/** One `@WhileLeader`. */
export interface LeaderDeclaration extends Declared {
  readonly kind: 'leader';
}

export type Declaration = JobDeclaration | LeaderDeclaration;

/** What calls a declared method in a running app. */
export interface Runner {
  /** Whether the caller is this runner, which has already taken the lock. */
  isCalling(): boolean;
  /** The method's `@Cron` or `@Interval` has fired. */
  fired?(): unknown;
}

type Running = { [RUNNERS]?: Map<string | symbol, Runner> } | undefined;

/** Records a declaration. It replaces one that a base class made for the same method. */
export function declare(declaration: Declaration): void {
  const { prototype, property } = declaration;
  if (declarationsOf(prototype).length === 0) announceInstances(prototype);
  const others = declarationsOf(prototype).filter(
    (each) => each.property !== property || each.prototype === prototype,
  );
  Reflect.defineMetadata(DECLARATIONS, [...others, declaration], prototype);
}

/** Nest runs no hooks for a lazily loaded provider, so an injection is the only sign of it. */
function announceInstances(prototype: object): void {
  Object.defineProperty(prototype, JOB_SCHEDULER, {
    set(this: object, scheduler: { created?(instance: object): void } | undefined) {
      scheduler?.created?.(this);
    },
  });
  Inject(JOB_SCHEDULER)(prototype, JOB_SCHEDULER);
  Optional()(prototype, JOB_SCHEDULER);
}

export function declarationsOf(target: object): Declaration[] {
  return (Reflect.getMetadata(DECLARATIONS, target) as Declaration[] | undefined) ?? [];
}

export function setRunner(instance: NonNullable<Running>, property: string | symbol, runner: Runner): void {
  if (!instance[RUNNERS]) Object.defineProperty(instance, RUNNERS, { value: new Map() });
  instance[RUNNERS]?.set(property, runner);
}

export function runnerOf(instance: unknown, property: string | symbol): Runner | undefined {
  return (instance as Running)?.[RUNNERS]?.get(property);
}

/** Calls a method as its callers see it, with every decorator. */
export function callMethod(instance: unknown, property: string | symbol, ...args: unknown[]): unknown {
  return (instance as Record<string | symbol, (...args: unknown[]) => unknown>)[property]?.(...args);
}

/** Puts direct calls of a method under the lock that its runner takes. */
export function lockDirectCalls(
  prototype: object,
  property: string | symbol,
  descriptor: PropertyDescriptor,
  decorated: DecoratedMethod,
  lock: { resolveKey: KeyResolver; options: LockOptions },
): LockedMethod {
  const { title, inner } = decorated;
  const locked: LockedMethod = {
    ...lock,
    title,
    // Many jobs are synchronous methods.
    inner(...args) {
      return Promise.resolve(inner.apply(this, args));
    },
    onBusy: 'throw',
    onUnavailable: 'throw',
  };
  register(prototype, locked);
  wrapMethod(descriptor, decorated, async function (...args) {
    if (runnerOf(this, property)?.isCalling()) return inner.apply(this, args);
    return interceptorOf(this, locked).intercept(locked, this, args);
  });
  return locked;
}
