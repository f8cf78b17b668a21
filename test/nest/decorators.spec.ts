import { applyDecorators, ConflictException } from '@nestjs/common';
import {
  LockBusyError,
  LockDeadlockError,
  Locked,
  LockKeyError,
  LockLostError,
  LockService,
  LockUsageError,
  ReadLock,
  Semaphore,
  WriteLock,
} from 'nestjs-distributed-lock';
import { deferred, until } from '../support/wait.js';
import { failureOf, memoryLocks, Room, useApps } from './app.js';

const { boot, provide } = useApps();
const noop = () => undefined;

class Stock {
  tenant = 'acme';

  @Locked('stock:<skuId>')
  async deduct(skuId: unknown = 'default', body: () => unknown = noop) {
    return body();
  }

  @Locked('stock:<items[].sku>', { wait: 50 })
  async place(items, body) {
    return body();
  }

  @Locked(function (id) {
    return `${this.tenant}:${id}`;
  })
  async computed(id, body) {
    return body();
  }

  @Locked('z:<id>')
  @Locked('a:<id>')
  async stacked(id, body) {
    return body();
  }

  @ReadLock('stock:<id>')
  async read(id, body) {
    return body();
  }

  @WriteLock('stock:<id>')
  async write(id, body) {
    return body();
  }

  @Semaphore('pool', { permits: 3 })
  async pooled(body) {
    return body();
  }

  @Locked('click:<id>', { wait: 0, minHold: '3s' })
  async click(id) {
    return 'created';
  }

  @Locked('stock:<id>', { maxHold: 30 })
  async capped(id, body) {
    return body();
  }

  @Locked('stock:<id>', { reentrant: false })
  async alone(id) {}

  @applyDecorators(Locked('stock:<id>'))
  async composed(id, body) {
    return body();
  }
}

async function mostInside(...calls) {
  const room = new Room();
  await Promise.all(calls.map((call) => call(() => room.visit())));
  return room.most;
}

describe('exclusion', () => {
  it('lets one call in at a time for a key, and other keys in alongside', async () => {
    const { service } = await provide(Stock);
    const deduct = (sku) => (body) => service.deduct(sku, body);
    expect(await mostInside(deduct(42), deduct('42'), deduct(42n))).toBe(1);
    expect(await mostInside(deduct(1), deduct(2), deduct(3))).toBe(3);
  });

  it('is one lock for every class, decorator and service call that names the key', async () => {
    class Returns {
      @Locked('stock:<dto.sku>')
      async accept(dto, body) {
        return body();
      }
    }
    const app = await boot({ imports: [memoryLocks()], providers: [Stock, Returns] });
    const stock = app.get(Stock);
    const most = await mostInside(
      (body) => stock.deduct('tea', body),
      (body) => stock.write('tea', body),
      (body) => stock.read('tea', body),
      (body) => stock.composed('tea', body),
      (body) => app.get(Returns).accept({ sku: 'tea' }, body),
      (body) => app.get(LockService).withLock('stock:tea', body),
    );
    expect(most).toBe(1);
  });

  it('lets readers in together, and a semaphore up to its permits', async () => {
    const { service } = await provide(Stock);
    expect(await mostInside(...Array(8).fill((body) => service.read('tea', body)))).toBe(8);
    expect(await mostInside(...Array(8).fill((body) => service.pooled(body)))).toBe(3);
  });

  it('applies two decorators top first', async () => {
    const { service, locks } = await provide(Stock);
    const inner = await locks.acquire('a:1');
    const call = service.stacked(1, () => locks.current().keys);
    await until(() => locks.inspect('z:1'));
    await inner.release();
    expect(await call).toEqual(['a:1']);
  });

  it('takes the key from a function', async () => {
    const { service, locks } = await provide(Stock);
    expect(await service.computed(7, () => locks.current().keys)).toEqual(['acme:7']);
  });

  it('shows the method as the holder, and the template as the name', async () => {
    const { service, locks } = await provide(Stock);
    const names = new Set();
    locks.events$.subscribe((event) => names.add(event.name));
    const info = await service.deduct('tea', () => locks.inspect('stock:tea'));
    expect(info.holders).toMatchObject([{ method: 'Stock.deduct', pid: process.pid }]);
    expect([...names]).toEqual(['stock:<skuId>']);
  });
});

describe('several keys', () => {
  it('takes each once', async () => {
    const { service, locks } = await provide(Stock);
    const items = [{ sku: 'b' }, { sku: 'a' }, { sku: 'b' }];
    expect(await service.place(items, () => locks.current().keys)).toEqual(['stock:a', 'stock:b']);
  });

  it('runs the body with nothing locked when there are none', async () => {
    const { service, locks } = await provide(Stock);
    expect(await service.place([], () => locks.current().keys)).toEqual([]);
    expect(await mostInside(...Array(2).fill((body) => service.place([], body)))).toBe(2);
  });

  it('holds none when one is busy', async () => {
    const { service, locks } = await provide(Stock);
    const body = jest.fn();
    await locks.acquire('stock:b');
    await expect(service.place([{ sku: 'a' }, { sku: 'b' }, { sku: 'c' }], body)).rejects.toThrow(
      LockBusyError,
    );
    expect(body).not.toHaveBeenCalled();
    expect([await locks.inspect('stock:a'), await locks.inspect('stock:c')]).toEqual([null, null]);
  });
});

describe('options', () => {
  it('refuses a second click, also after the first has ended', async () => {
    const { service } = await provide(Stock);
    const [first, second] = await Promise.allSettled([service.click(1), service.click(1)]);
    expect([first, second]).toMatchObject([{ value: 'created' }, { reason: { code: 'LOCK_BUSY' } }]);
    await expect(service.click(1)).rejects.toThrow(LockBusyError);
    await expect(service.click(2)).resolves.toBe('created');
  });

  it('loses the lock at maxHold, and keeps what the body returned', async () => {
    const { service, locks } = await provide(Stock);
    const body = () => until(() => locks.current().signal.aborted).then(() => 'late');
    const error = await failureOf(service.capped(1, body));
    expect(error).toBeInstanceOf(LockLostError);
    expect(error.result).toBe('late');
  });

  it('re-enters with the same token, unless told not to or asked to upgrade', async () => {
    const { service, locks } = await provide(Stock);
    const token = () => locks.current().token;
    const [outer, inner] = await service.deduct(1, async () => [token(), await service.write(1, token)]);
    expect(inner).toBe(outer);
    await expect(service.deduct(1, () => service.alone(1))).rejects.toThrow(LockDeadlockError);
    await expect(service.read(1, () => service.write(1, noop))).rejects.toThrow(LockDeadlockError);
  });
});

describe('errors', () => {
  it.each([[undefined], [null], [NaN], [''], [{ id: 1 }]])('a key value of %p rejects', async (value) => {
    const { service } = await provide(Stock);
    const body = jest.fn();
    const error = await failureOf(service.deduct(value, body));
    expect(error).toBeInstanceOf(LockKeyError);
    expect(error.message).toMatch(/Stock\.deduct.*<skuId>/);
    expect(body).not.toHaveBeenCalled();
  });

  it("passes on the body's own error, and frees the lock", async () => {
    const { service, locks } = await provide(Stock);
    const thrown = new ConflictException();
    await expect(service.deduct('tea', () => Promise.reject(thrown))).rejects.toBe(thrown);
    expect(await locks.inspect('stock:tea')).toBeNull();
  });

  it('rejects when the lock is taken away under the body', async () => {
    const { service, locks } = await provide(Stock);
    const finish = deferred();
    const call = failureOf(service.deduct('tea', () => finish.promise));
    await until(() => locks.forceRelease('stock:tea'));
    finish.resolve();
    expect(await call).toBeInstanceOf(LockLostError);
  });

  it('rejects a method that turns out to be synchronous, or to return a generator', async () => {
    class Untyped {
      @Locked('k')
      sync() {
        return 1;
      }

      @Locked('k')
      async lazy() {
        return (async function* () {})();
      }
    }
    const { service } = await provide(Untyped);
    await expect(service.sync()).rejects.toThrow(/Untyped\.sync did not return a promise/);
    await expect(service.lazy()).rejects.toThrow(LockUsageError);
  });
});
