import { randomUUID } from 'node:crypto';
import { LockEngine, RedisLockStore, RedlockStore } from 'nestjs-distributed-lock/core';
import { FaultProxy } from '../support/fault-proxy.js';
import { RedisServer } from '../support/redis-server.js';
import { until } from '../support/wait.js';

// Each running server has a listener that kills it on exit.
process.setMaxListeners(50);

const ignore = () => undefined;

/** Independent servers for one test, and replicas that each reach them by links of their own. */
export class Servers {
  readonly prefix = `test-${randomUUID()}:`;
  private readonly cleanups = [];

  private constructor(readonly all: RedisServer[]) {}

  static async start(count: number) {
    return new Servers(await Promise.all(Array.from({ length: count }, () => RedisServer.start())));
  }

  get urls() {
    return this.all.map(({ url }) => url);
  }

  /** `cutOff`: the servers that this replica cannot reach. */
  async replica({ cutOff = [], ...options }: Record<string, unknown> & { cutOff?: number[] } = {}) {
    const links = await Promise.all(this.all.map(({ port }) => FaultProxy.start(port)));
    for (const index of cutOff) links[index].refuse();
    const store = new RedlockStore(links.map(({ url }) => url));
    const engine = new LockEngine({ prefix: this.prefix, shutdownTimeout: 0, ...options, store });
    this.cleanups.push(() => engine.close().then(() => Promise.all(links.map((link) => link.stop()))));
    await engine.ping();
    return Object.assign(engine, { links });
  }

  replicas(count: number, options = {}) {
    return Promise.all(Array.from({ length: count }, () => this.replica(options)));
  }

  /** Applies operations to one server alone, in one step, and gives their replies. */
  async apply(index: number, ...operations) {
    const listener = { wake: ignore, revoked: ignore, resumed: ignore, reset: ignore };
    const connection = new RedisLockStore(this.urls[index]).connect({
      prefix: this.prefix,
      client: 'x',
      listener,
    });
    const replies = [];
    let answered = 0;
    connection.execute(operations, (position, outcome) => {
      replies[position] = outcome;
      answered++;
    });
    await until(() => answered === operations.length);
    await connection.close();
    return replies;
  }

  /** How many holders each server has for `key`. */
  holders(key: string, indexes = [...this.all.keys()]) {
    return Promise.all(
      indexes.map(async (index) => (await this.apply(index, { type: 'inspect', key }))[0].holders.length),
    );
  }

  /** Waits until the servers have these numbers of holders. */
  async have(key: string, counts: number[], timeout = 5000) {
    await until(async () => String(await this.holders(key)) === String(counts), timeout);
  }

  async stop() {
    await Promise.all(this.cleanups.map((cleanup) => cleanup()));
    await Promise.all(this.all.map((server) => server.stop()));
  }
}

/** Declares a test with servers of its own. Such tests mostly wait, so they overlap. */
export function withServers(name: string, test: (servers: Servers) => Promise<unknown>, count = 3) {
  it.concurrent(
    name,
    async () => {
      const servers = await Servers.start(count);
      try {
        await test(servers);
      } finally {
        await servers.stop();
      }
    },
    60_000,
  );
}

export const acquireOf = (key: string, id: string, terms = {}) => ({
  ...{ type: 'acquire', key, id, permits: 1, lease: 30_000, callers: 0, floor: 0, label: '' },
  ...terms,
});

export const releaseOf = (key: string, id: string) => ({
  type: 'release',
  key,
  id,
  token: 0,
  keep: 0,
  bar: 0,
});

export const isRising = (numbers: number[]) =>
  numbers.every((each, index) => !index || each > numbers[index - 1]);

/** How many operations on `name` each link has carried. Each names its key once, in braces. */
export const messagesAbout = (name: string, links: FaultProxy[]) =>
  links.map(
    ({ connections }) =>
      [...connections]
        .map(({ sent }) => sent)
        .join()
        .split(`${name}}`).length - 1,
  );
