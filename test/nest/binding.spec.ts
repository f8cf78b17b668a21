import { Controller, Get, Global, Inject, Injectable, Module, Scope, UseGuards } from '@nestjs/common';
import { APP_GUARD, APP_INTERCEPTOR, LazyModuleLoader, ModuleRef, REQUEST } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { Locked, LockService, LockUsageError } from 'nestjs-distributed-lock';
import { DistributedLockTestingModule } from 'nestjs-distributed-lock/testing';
import { sleep } from '../support/wait.js';
import { memoryLocks, Room, useApps } from './app.js';

const { boot, compile, listen, track } = useApps();

@Injectable()
class Stock {
  @Locked('stock')
  async run(body) {
    return body();
  }
}

/** Whether a call runs under the lock of this very app. */
const lockedBy = (locks, stock) => stock.run(() => locks.current()?.keys[0] === 'stock');
const lockedIn = (app, stock) => lockedBy(app.get(LockService), stock);

const PROVIDERS = {
  useClass: () => ({ provide: Stock, useClass: Stock }),
  useValue: () => ({ provide: Stock, useValue: new Stock() }),
  useFactory: () => ({ provide: Stock, useFactory: () => new Stock() }),
  'async useFactory': () => ({ provide: Stock, useFactory: () => sleep(5, new Stock()) }),
};

describe.each(Object.entries(PROVIDERS))('a %s provider', (_, provider) => {
  it('is locked after compile(), with no init()', async () => {
    const app = await compile({ imports: [DistributedLockTestingModule], providers: [provider()] });
    expect(await lockedIn(app, app.get(Stock))).toBe(true);
  });

  it('is locked in the onModuleInit of modules before and after ours', async () => {
    const results = [];
    const starter = () => {
      @Global()
      @Module({ providers: [provider()] })
      class Starter {
        constructor(
          private readonly stock: Stock,
          private readonly modules: ModuleRef,
        ) {}

        async onModuleInit() {
          results.push(await lockedBy(this.modules.get(LockService, { strict: false }), this.stock));
        }
      }
      return Starter;
    };
    await boot({ imports: [starter(), memoryLocks(), starter()] });
    expect(results).toEqual([true, true]);
  });

  it('is locked in a lazily loaded module', async () => {
    @Module({ providers: [provider()] })
    class Lazy {}
    const app = await boot({ imports: [memoryLocks()] });
    const lazy = await app.get(LazyModuleLoader).load(() => Lazy, { logger: false });
    expect(await lockedIn(app, lazy.get(Stock))).toBe(true);
  });

  it('stays with its own app when there are two in the process', async () => {
    const start = () => compile({ imports: [memoryLocks()], providers: [provider()] });
    const [first, second] = [await start(), await start()];
    expect(await lockedIn(first, second.get(Stock))).toBe(false);
    expect(await lockedIn(second, second.get(Stock))).toBe(true);
    await second.close();
    expect(await lockedIn(first, first.get(Stock))).toBe(true);
  });

  it('uses the lock module that its own module imports', async () => {
    const feature = (prefix) => {
      @Module({ imports: [memoryLocks({ isGlobal: false, prefix })], providers: [provider()] })
      class Feature {
        constructor(
          readonly stock: Stock,
          readonly locks: LockService,
        ) {}
      }
      return Feature;
    };
    const imports = [feature('first:'), feature('second:')];
    const app = await boot({ imports });
    const [first, second] = imports.map((type) => app.get(type));
    expect(first.locks).not.toBe(second.locks);
    for (const { locks, stock } of [first, second]) expect(await lockedBy(locks, stock)).toBe(true);
  });
});

describe.each(['useClass', 'useFactory', 'async useFactory'])('a scoped %s provider', (kind) => {
  it.each(['REQUEST', 'TRANSIENT'])('is locked in %s scope', async (scope) => {
    const providers = [{ ...PROVIDERS[kind](), scope: Scope[scope] }];
    const app = await boot({ imports: [memoryLocks()], providers });
    const [first, second] = [await app.resolve(Stock), await app.resolve(Stock)];
    expect(first).not.toBe(second);
    expect([await lockedIn(app, first), await lockedIn(app, second)]).toEqual([true, true]);
  });

  it('is locked where a singleton has injected it', async () => {
    @Injectable()
    class Shop {
      constructor(readonly stock: Stock) {}
    }
    const providers = [Shop, { ...PROVIDERS[kind](), scope: Scope.TRANSIENT }];
    const app = await compile({ imports: [memoryLocks()], providers });
    expect(await lockedIn(app, app.get(Shop).stock)).toBe(true);
  });
});

it('locks what a factory makes for each request', async () => {
  @Controller()
  class Shop {
    constructor(
      private readonly stock: Stock,
      private readonly locks: LockService,
    ) {}

    @Get()
    locked() {
      return lockedBy(this.locks, this.stock);
    }
  }
  const providers = [{ provide: Stock, inject: [REQUEST], useFactory: () => new Stock() }];
  const { get } = await listen({ imports: [memoryLocks()], controllers: [Shop], providers });
  expect([(await get('/')).body, (await get('/')).body]).toEqual([true, true]);
});

it('moves a value that tests share to the next app once the last has closed', async () => {
  const providers = [PROVIDERS.useValue()];
  for (let round = 0; round < 2; round++) {
    const app = await compile({ imports: [DistributedLockTestingModule], providers });
    expect(await lockedIn(app, app.get(Stock))).toBe(true);
    await app.close();
  }
});

it('locks inherited methods, whatever the subclass injects or locks itself', async () => {
  @Injectable()
  class Plain extends Stock {}

  @Injectable({ scope: Scope.REQUEST })
  class Injecting extends Stock {
    @Inject('name') name;

    @Locked('own')
    async own(body) {
      return super.run(body);
    }
  }
  const providers = [Plain, Injecting, { provide: 'name', useValue: 'tea' }];
  const app = await compile({ imports: [memoryLocks()], providers });
  const injecting = await app.resolve(Injecting);
  expect([await lockedIn(app, app.get(Plain)), await lockedIn(app, injecting)]).toEqual([true, true]);
  expect(injecting.name).toBe('tea');
  expect(await injecting.own(() => app.get(LockService).inspect('own'))).not.toBeNull();
});

it('locks an instance made by ModuleRef.create', async () => {
  const app = await boot({ imports: [memoryLocks()] });
  expect(await lockedIn(app, await app.get(ModuleRef).create(Stock))).toBe(true);
});

it('locks methods of middleware, guards and global enhancers', async () => {
  const seen = [];
  const enhancer = (name) => {
    @Injectable()
    class Enhancer {
      @Inject(LockService) locks;

      @Locked(name)
      async canActivate() {
        seen.push(...this.locks.current().keys);
        return true;
      }

      use(request, response, next) {
        this.canActivate().then(() => next(), next);
      }

      async intercept(context, next) {
        await this.canActivate();
        return next.handle();
      }
    }
    return Enhancer;
  };
  const FromFactory = enhancer('global-guard');

  @Controller()
  class Shop {
    @Get()
    @UseGuards(enhancer('guard'))
    open() {
      return {};
    }
  }
  @Module({
    controllers: [Shop],
    providers: [
      { provide: APP_INTERCEPTOR, useClass: enhancer('interceptor') },
      {
        provide: APP_GUARD,
        inject: [LockService],
        useFactory: (locks) => Object.assign(new FromFactory(), { locks }),
      },
    ],
  })
  class ShopModule {
    configure(consumer) {
      consumer.apply(enhancer('middleware')).forRoutes(Shop);
    }
  }
  const { get } = await listen({ imports: [memoryLocks(), ShopModule] });
  expect((await get('/')).status).toBe(200);
  expect(seen).toEqual(['middleware', 'global-guard', 'guard', 'interceptor']);
});

describe('with no lock service behind it', () => {
  const ADVICE = /Stock\.run needs a lock.*DistributedLockModule\.forRoot.*DistributedLockTestingModule/;
  const anything = new Proxy(() => anything, { get: (_, key) => (key === 'then' ? undefined : anything) });

  async function expectRefusal(run, message = ADVICE) {
    const body = jest.fn();
    await expect(run(body)).rejects.toThrow(LockUsageError);
    await expect(run(body)).rejects.toThrow(message);
    expect(body).not.toHaveBeenCalled();
  }

  it('a provider refuses to run, even while another app has the module', async () => {
    await boot({ imports: [memoryLocks()], providers: [Stock] });
    const app = await boot({ providers: [Stock] });
    await expectRefusal((body) => app.get(Stock).run(body));
  });

  it('an instance made with new refuses to run', async () => {
    await boot({ imports: [memoryLocks()], providers: [Stock] });
    await expectRefusal((body) => new Stock().run(body));
  });

  it('a method taken off its instance refuses to run', async () => {
    const app = await boot({ imports: [memoryLocks()], providers: [Stock] });
    await expectRefusal(app.get(Stock).run, /Stock\.run was called without its instance/);
  });

  it("useMocker's stand-in is not taken for one", async () => {
    const mocked = async (imports) =>
      track(
        await Test.createTestingModule({ imports, providers: [Stock] })
          .useMocker(() => anything)
          .compile(),
      );
    const without = await mocked([]);
    await expectRefusal((body) => without.get(Stock).run(body));
    const app = await mocked([DistributedLockTestingModule]);
    expect(await lockedIn(app, app.get(Stock))).toBe(true);
  });
});

it('the testing module really excludes, and gives each test a store of its own', async () => {
  const start = () => compile({ imports: [DistributedLockTestingModule], providers: [Stock] });
  const [first, second] = [await start(), await start()];
  const room = new Room();
  await using lock = await second.get(LockService).acquire('stock');
  await Promise.all([1, 2, 3].map(() => first.get(Stock).run(() => room.visit())));
  expect([room.most, lock.held]).toEqual([1, true]);
});
