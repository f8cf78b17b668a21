import { Test } from '@nestjs/testing';
import { DistributedLockModule, LockService, MemoryLockStore } from 'nestjs-distributed-lock';
import { sleep } from '../support/wait.js';

export const silent = { log() {}, warn() {}, error() {} };

export const memoryLocks = (options = {}) =>
  DistributedLockModule.forRoot({ store: new MemoryLockStore(), shutdownTimeout: 0, ...options });

/** Gives ways to make Nest apps, which are closed after each test. */
export function useApps() {
  const apps = [];
  afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));
  const track = (app) => (apps.push(app), app);
  const compile = async (metadata) =>
    track(await Test.createTestingModule(metadata).setLogger(silent).compile());
  const boot = async (metadata) => (await compile(metadata)).init();
  return {
    track,
    compile,
    boot,
    /** One provider in an app of its own. */
    async provide(type, options = {}) {
      const app = await boot({ imports: [memoryLocks(options)], providers: [type] });
      return { app, service: app.get(type), locks: app.get(LockService) };
    },
    async listen(metadata, adapter?, configure = (app) => app) {
      const module = await Test.createTestingModule(metadata).setLogger(silent).compile();
      const app = track(adapter ? module.createNestApplication(adapter) : module.createNestApplication());
      configure(app);
      await app.listen(0, '127.0.0.1');
      const url = await app.getUrl();
      const get = async (path) => {
        const response = await fetch(url + path);
        return { status: response.status, body: await response.json() };
      };
      return { app, url, get, locks: app.get(LockService) };
    },
  };
}

/** Counts how many calls were inside at once. */
export class Room {
  inside = 0;
  most = 0;

  async visit() {
    this.most = Math.max(this.most, ++this.inside);
    await sleep(5);
    this.inside--;
  }
}

export const failureOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`Expected a rejection, but got ${String(value)}`)),
    (error) => error,
  );
