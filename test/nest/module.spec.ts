import { inspect } from 'node:util';
import { Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { Redis } from 'ioredis';
import { DistributedLockModule, LockService, MemoryLockStore, ReadLock } from 'nestjs-distributed-lock';
import { LOCK_OPTIONS } from 'nestjs-distributed-lock/testing';
import { useRedis } from '../support/redis-server.js';
import { failureOf, memoryLocks, useApps } from './app.js';

const redis = useRedis();
const { boot, track } = useApps();
const storedKeys = (app) => app.get(LockService).withLock('k', () => redis().client.keys('*'));

describe('forRoot', () => {
  it.each([
    ['a URL', () => redis().url],
    ['a URL with stray spaces', () => ` ${redis().url}\n`],
    ['ioredis options', () => ({ host: '127.0.0.1', port: redis().port })],
  ])('takes %s', async (_, source) => {
    const app = await boot({ imports: [DistributedLockModule.forRoot({ redis: source() })] });
    expect(await storedKeys(app)).toEqual(['lock:{k}']);
  });

  it("takes the app's own client, and leaves it open", async () => {
    const client = new Redis(redis().url);
    const app = await boot({ imports: [DistributedLockModule.forRoot({ redis: client, prefix: 'shop:' })] });
    expect(await storedKeys(app)).toEqual(['shop:{k}']);
    await app.close();
    expect(await client.quit()).toBe('OK');
  });

  it('takes defaults as they come from the environment, and unset ones', async () => {
    const options = {
      lease: ' 1.5 MIN ',
      wait: '20',
      prefix: undefined,
      longHold: undefined,
      isGlobal: 'True',
    };
    const locks = (await boot({ imports: [memoryLocks(options)] })).get(LockService);
    await locks.acquire('k');
    expect((await locks.inspect('k')).holders[0].remaining).toBeGreaterThan(80_000);
    await expect(locks.acquire('k')).rejects.toThrow('within 20 ms');
  });

  it('refuses a second global module, and takes one that is not global', async () => {
    await expect(boot({ imports: [memoryLocks(), memoryLocks({ prefix: 'other:' })] })).rejects.toThrow(
      'isGlobal: false',
    );
    await expect(boot({ imports: [memoryLocks(), memoryLocks({ isGlobal: false })] })).resolves.toBeDefined();
  });

  it('is global unless told otherwise', async () => {
    @Module({})
    class Feature {
      constructor(readonly locks: LockService) {}
    }
    await expect(boot({ imports: [memoryLocks(), Feature] })).resolves.toBeDefined();
    for (const isGlobal of [false, 'false']) {
      await expect(boot({ imports: [memoryLocks({ isGlobal }), Feature] })).rejects.toThrow(/LockService/);
    }
  });
});

describe('forRootAsync', () => {
  @Injectable()
  class Config {
    async createLockOptions() {
      return { redis: redis().url, prefix: 'async:' };
    }
  }
  @Module({ providers: [Config], exports: [Config] })
  class ConfigModule {}

  it.each([
    { imports: [ConfigModule], inject: [Config], useFactory: (config) => config.createLockOptions() },
    { imports: [ConfigModule], useExisting: Config },
    { useClass: Config },
  ])('takes form %#', async (options) => {
    const app = await boot({ imports: [DistributedLockModule.forRootAsync(options)] });
    expect(await storedKeys(app)).toEqual(['async:{k}']);
  });
});

describe.each([
  ['forRoot', (options) => DistributedLockModule.forRoot(options)],
  ['forRootAsync', (options) => DistributedLockModule.forRootAsync({ useFactory: async () => options })],
])('%s stops the boot', (_, moduleWith) => {
  const store = new MemoryLockStore();
  const url = 'redis://:hunter2@127.0.0.1:1';

  it.each([
    [undefined, /no options object.*forRoot\(\{ redis/],
    [null, /no options object/],
    [url, /no options object/],
    [{}, /neither redis nor store is set/],
    [{ redis: undefined }, /environment variable/],
    [{ redis: ' ' }, /environment variable/],
    [{ redis: url, store }, /not both/],
    [{ url }, /no option 'url'.*redis/],
    [{ store: url }, /not a lock store/],
    [{ store: MemoryLockStore }, /not a lock store/],
    [{ store, prefix: '' }, /prefix must be/],
    [{ store, lease: '30 seconds please' }, /lease is .*not a duration/],
    [{ store, lease: NaN }, /lease is NaN/],
    [{ store, lease: Infinity }, /lease is Infinity/],
    [{ store, wait: -1 }, /wait is -1/],
    [{ store, shutdownTimeout: true }, /shutdownTimeout is true/],
  ])('for bad options %#, naming the cause and no password', async (options, cause) => {
    const start = async () => boot({ imports: [moduleWith(options)] });
    const error = await failureOf(start());
    expect(error).toMatchObject({ code: 'LOCK_USAGE', message: expect.stringMatching(cause) });
    expect(inspect(error)).not.toContain('hunter2');
  });
});

it('says what to write when imported with no forRoot', async () => {
  await expect(boot({ imports: [DistributedLockModule] })).rejects.toThrow(
    /forRoot.*other modules need no import/,
  );
});

it('stops the boot for a lock that the store lacks, naming the method', async () => {
  class Catalog {
    @ReadLock('k')
    async read() {}
  }
  const store = Object.assign(new MemoryLockStore(), {
    whyUnsupported: ({ mode }) => (mode === 'read' ? 'This store has no read locks.' : undefined),
  });
  const app = await Test.createTestingModule({
    imports: [memoryLocks({ store })],
    providers: [Catalog],
  }).compile();
  await expect(app.init()).rejects.toThrow('Catalog.read: This store has no read locks.');
});

it('lets a test put a whole app on the memory store', async () => {
  const app = await Test.createTestingModule({
    imports: [DistributedLockModule.forRoot({ redis: undefined })],
  })
    .overrideProvider(LOCK_OPTIONS)
    .useValue({ store: new MemoryLockStore() })
    .compile();
  expect(await storedKeys(track(app))).toEqual([]);
});

it('serves locks to the shutdown hooks that come before the last', async () => {
  const ran = [];
  @Injectable()
  class Flusher {
    constructor(private readonly locks: LockService) {}

    onModuleDestroy() {
      return this.locks.withLock('k', () => ran.push('destroy'));
    }

    beforeApplicationShutdown() {
      return this.locks.withLock('k', () => ran.push('before'));
    }
  }
  const app = await Test.createTestingModule({ imports: [memoryLocks()], providers: [Flusher] }).compile();
  await (await app.init()).close();
  expect(ran).toEqual(['destroy', 'before']);
});
