import { join } from 'node:path';
import { LockEngine } from 'nestjs-distributed-lock/core';
import { useChildren } from '../support/child.js';
import { useRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';

export const LEASE = 1000;

/** A Redis that is empty for each test, and a way to start replica processes on it. */
export function useReplicas() {
  let observer;
  afterAll(() => observer.close());
  const redis = useRedis();
  const fork = useChildren();
  beforeAll(() => (observer = new LockEngine({ redis: redis().url })));
  beforeEach(() => redis().client.flushall());
  jest.setTimeout(60_000);

  async function startOne(options) {
    const settings = { redis: redis().url, lease: LEASE, wait: '40s', ...options };
    const child = fork(join(__dirname, 'replica.ts'), settings, { execArgv: ['--expose-gc'] });
    await child.next('ready');
    const tell = (command, details = {}) => child.send({ command, ...details });
    return Object.assign(child, {
      tell,
      enter: (details?) => (tell('hold', details), child.next('entered')),
      leave: (details?) => (tell('finish', details), child.next('resolved')),
      has: (type) => child.messages.some((message) => message.type === type),
    });
  }

  const inspect = (key = 'k') => observer.registry.inspect(key);
  return {
    redis,
    inspect,
    start: (count, options = {}) => Promise.all(Array.from({ length: count }, () => startOne(options))),
    waiting: (count, key = 'k') => until(async () => (await inspect(key))?.waiting === count),
  };
}
