/**
 * Makes the CommonJS and ES module builds export the same class: the one that was loaded first. Nest finds a
 * provider by the identity of its class, so an app that loads both builds could otherwise not inject it.
 * Write it above the other decorators.
 */
export function SharedBetweenBuilds(name: string): ClassDecorator {
  const classes = globalThis as Record<symbol, unknown>;
  return (type) => (classes[Symbol.for(`nestjs-distributed-lock:${name}`)] ??= type) as typeof type;
}
