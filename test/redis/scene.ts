import { LockEngine, RedisLockStore } from 'nestjs-distributed-lock/core';
import { FaultProxy } from '../support/fault-proxy.js';
import { RedisServer } from '../support/redis-server.js';
import { sleep, until } from '../support/wait.js';

/** What one test has started, all of which is stopped when it ends. */
export class Scene {
  private readonly cleanups: (() => unknown)[] = [];

  defer(cleanup: () => unknown) {
    this.cleanups.unshift(cleanup);
  }

  async own<T extends { stop(): unknown }>(starting: Promise<T>) {
    const started = await starting;
    this.defer(() => started.stop());
    return started;
  }

  server(...args: string[]) {
    return this.own(RedisServer.start(...args));
  }

  proxy(server: RedisServer) {
    return this.own(FaultProxy.start(server.port));
  }

  /** An engine that stands for one process, and has not connected yet. `seen` has its events. */
  engine(redis, { replicas = undefined, allowEviction = undefined, ...options } = {}) {
    const store = new RedisLockStore(redis, { replicas, allowEviction });
    const engine = new LockEngine({ store, shutdownTimeout: 0, ...options });
    const seen = [];
    engine.events.subscribe((event) => seen.push(event), { routine: false });
    this.defer(() => engine.close());
    return Object.assign(engine, { seen });
  }

  async connected(...args: Parameters<Scene['engine']>) {
    const engine = this.engine(...args);
    await recovered(engine);
    return engine;
  }

  /** Has every engine do read-wait-write on each key, until `stop()`, which gives what went wrong. */
  load(engines: LockEngine[], keys: string[], options = {}) {
    const counters = new Map(keys.map((key) => [key, { value: 0, updates: 0, token: 0 }]));
    const errors = [];
    const violations = [];
    let running = true;
    async function update(key, { token }) {
      const counter = counters.get(key);
      const { value } = counter;
      if (token <= counter.token) violations.push(`the token of ${key} did not rise`);
      counter.token = token;
      await sleep(10);
      counter.value = value + 1;
      if (counter.value !== ++counter.updates) violations.push(`an update of ${key} was lost`);
    }
    async function work(engine, key) {
      while (running) {
        await engine.withLock(key, (lock) => update(key, lock), options).catch((error) => errors.push(error));
        await sleep(5);
      }
    }
    const workers = engines.flatMap((engine) => keys.map((key) => work(engine, key)));
    this.defer(() => (running = false));
    return {
      /** Waits until every key has been updated several more times. */
      async advances() {
        const goals = [...counters.values()].map((counter) => [counter, counter.updates + 5] as const);
        await until(() => goals.every(([{ updates }, goal]) => updates >= goal), 30_000);
      },
      async stop() {
        running = false;
        await Promise.all(workers);
        return { errors: errors.map(({ code, message }) => `${code}: ${message}`), violations };
      },
    };
  }

  async close() {
    for (const cleanup of this.cleanups) await cleanup();
  }
}

/** A test with servers of its own. These mostly wait for timeouts, so they overlap. */
export function scenario(name: string, run: (scene: Scene) => Promise<unknown>, declare = it.concurrent) {
  const test = async () => {
    const scene = new Scene();
    try {
      await run(scene);
    } finally {
      await scene.close();
    }
  };
  declare(name, test, 90_000);
}

export const recovered = (engine: LockEngine) =>
  until(
    () =>
      engine.ping().then(
        () => true,
        () => sleep(20),
      ),
    20_000,
  );

/** The error that a promise rejects with, and how long that took. */
export async function failureOf(promise: Promise<unknown>) {
  const startedAt = performance.now();
  const error = await promise.then(
    () => Promise.reject(new Error('Expected a rejection')),
    (error) => error,
  );
  return Object.assign(error, { after: performance.now() - startedAt });
}

/** How often the server has run a command. */
export async function callsOf({ client }: Pick<RedisServer, 'client'>, command: string) {
  return Number(
    new RegExp(`cmdstat_${command}:calls=(\\d+)`).exec(await client.info('commandstats'))?.[1] ?? 0,
  );
}

export const subscribers = async ({ client }: Pick<RedisServer, 'client'>) =>
  (await client.pubsub('CHANNELS', '*lock:*')).length;

export const queued = (engine: LockEngine, key: string) =>
  until(async () => (await engine.registry.inspect(key))?.waiting > 0);

/** The names of the commands that were sent through a proxy, for each connection that has carried `text`. */
export function sentCommands(proxy: FaultProxy, text: string) {
  return [...proxy.connections]
    .filter(({ sent }) => sent.includes(text))
    .map(({ sent }) => [...sent.matchAll(/\*\d+\r\n\$\d+\r\n(\w+)\r\n/g)].map(([, name]) => name));
}
