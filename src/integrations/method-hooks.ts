/** Runs in place of a method. `proceed` calls the method itself. */
export type Hook<Target> = (
  target: Target,
  args: unknown[],
  proceed: (args: unknown[]) => unknown,
) => unknown;

type HookedMethod = ((...args: unknown[]) => unknown) & { [HOOKS]?: Map<object, Hook<unknown>> };

/** A registered symbol, so that all apps in a process share one wrapper of a method, whichever build they use. */
const HOOKS = Symbol.for('nestjs-distributed-lock:hooks');

/** The hooks of one app on public methods of other libraries, which offer no hook of their own for this. */
export class MethodHooks {
  private readonly joined = new Set<Map<object, Hook<unknown>>>();

  /** Hooks a method of one object, or of all objects of a prototype. A second hook on it replaces the first. */
  add<Target>(owner: Target, name: keyof Target & string, hook: Hook<Target>): void {
    const methods = owner as Record<string, HookedMethod>;
    const method = methods[name] as HookedMethod;
    const hooks = method[HOOKS] ?? new Map<object, Hook<unknown>>();
    if (!method[HOOKS]) methods[name] = wrap(method, hooks);
    this.joined.add(hooks.set(this, hook as Hook<unknown>));
  }

  /** The wrappers stay, since others may have wrapped them in turn. With no hook they only pass the call on. */
  removeAll(): void {
    for (const hooks of this.joined) hooks.delete(this);
    this.joined.clear();
  }
}

function wrap(method: HookedMethod, hooks: Map<object, Hook<unknown>>): HookedMethod {
  function hooked(this: unknown, ...args: unknown[]): unknown {
    let call = (given: unknown[]): unknown => method.apply(this, given);
    for (const hook of hooks.values()) {
      const proceed = call;
      call = (given) => hook(this, given, proceed);
    }
    return call(args);
  }
  return Object.assign(hooked, { [HOOKS]: hooks });
}

/**
 * Knows a library's class by its methods, so that nothing has to import the library. Gives the prototype in the
 * chain that declares the first of them.
 */
export function prototypeWith<T>(
  prototype: object | null,
  names: readonly [keyof T & string, ...string[]],
): T | undefined {
  if (!prototype || !names.every((name) => name in prototype)) return undefined;
  let owner = prototype;
  while (owner && !Object.hasOwn(owner, names[0])) owner = Object.getPrototypeOf(owner) as object;
  return owner as T | undefined;
}
