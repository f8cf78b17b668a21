import { LockEngine } from 'nestjs-distributed-lock/core';

/** Gives a function that makes engines, which are closed after each test. */
export function useEngines() {
  const engines: LockEngine[] = [];
  afterEach(() => Promise.all(engines.splice(0).map((engine) => engine.close())));
  return (options) => {
    engines.push(new LockEngine({ shutdownTimeout: 0, ...options }));
    return engines.at(-1);
  };
}

export async function keysOf(locks: AsyncIterable<{ key: string }>) {
  const keys = [];
  for await (const { key } of locks) keys.push(key);
  return keys.sort();
}
