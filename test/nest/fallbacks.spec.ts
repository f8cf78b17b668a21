import {
  LockBusyError,
  Locked,
  LockKeyError,
  LockUnavailableError,
  MemoryLockStore,
  Semaphore,
  StoreError,
} from 'nestjs-distributed-lock';
import { until } from '../support/wait.js';
import { failureOf, Room, useApps } from './app.js';

const { provide } = useApps();

/** A service whose one method has these options. */
function jobWith(options, moduleOptions = {}) {
  class Job {
    label = 'job';

    @Locked('job:<id>', { wait: 0, ...options })
    async run(id, body) {
      return body();
    }
  }
  return provide(Job, moduleOptions);
}

function fallback(id) {
  return `${this.label} ${id} fell back`;
}

it('asks a permits function at each call, and refuses what is no count', async () => {
  class Pdf {
    limit;

    @Semaphore('pdf', {
      permits(extra) {
        return this.limit && this.limit + extra;
      },
    })
    async render(extra, room) {
      await room.visit();
    }
  }
  const { service } = await provide(Pdf);
  await expect(service.render(0)).rejects.toThrow(/^Pdf\.render: permits is/);
  service.limit = 2;
  for (const extra of [0, 1]) {
    const room = new Room();
    await Promise.all(Array.from({ length: 6 }, () => service.render(extra, room)));
    expect(room.most).toBe(2 + extra);
  }
});

describe('onBusy', () => {
  it.each([
    ['skip', undefined],
    [' SKIP ', undefined],
    [fallback, 'job 1 fell back'],
  ])('%p answers in place of the body', async (onBusy, result) => {
    const { service, locks } = await jobWith({ onBusy });
    const body = jest.fn(() => 'ran');
    await locks.acquire('job:1');
    expect(await service.run(1, body)).toBe(result);
    expect(body).not.toHaveBeenCalled();
    expect(await service.run(2, body)).toBe('ran');
  });

  it('may throw an error of its own', async () => {
    const thrown = new Error('try later');
    const { service, locks } = await jobWith({ onBusy: () => Promise.reject(thrown) });
    await locks.acquire('job:1');
    await expect(service.run(1)).rejects.toBe(thrown);
  });

  it('is not set off by a busy lock inside the body, nor by a bad key', async () => {
    const { service, locks } = await jobWith({ onBusy: 'skip', onUnavailable: 'skip' });
    await locks.acquire('other');
    const inner = await failureOf(locks.acquire('other', { wait: 0 }));
    await expect(service.run(1, () => Promise.reject(inner))).rejects.toBe(inner);
    await expect(service.run(1, () => locks.acquire('other', { wait: 0 }))).rejects.toThrow(LockBusyError);
    await expect(service.run(null)).rejects.toThrow(LockKeyError);
  });

  it('of the upper decorator does not answer for the lower', async () => {
    class Job {
      @Locked('upper', { onBusy: 'skip' })
      @Locked('lower', { wait: 0 })
      async run() {}
    }
    const { service, locks } = await provide(Job);
    await locks.acquire('lower');
    await expect(service.run()).rejects.toThrow(LockBusyError);
  });
});

it("onUnavailable: 'run' does not apply while the store works and refuses one key", async () => {
  const memory = new MemoryLockStore();
  const connect = (context) => {
    const connection = memory.connect(context);
    const refusal = new StoreError('it has another use', { keyOnly: true, permanent: true, untouched: true });
    const execute = (operations, answer) =>
      operations.forEach((operation, index) =>
        operation.key === 'job:1'
          ? answer(index, refusal)
          : connection.execute([operation], (_, reply) => answer(index, reply)),
      );
    return { ...connection, execute };
  };
  const { service } = await jobWith({ onUnavailable: 'run' }, { store: { connect } });
  const body = jest.fn(() => 'ran');
  await expect(service.run(1, body)).rejects.toMatchObject({ code: 'LOCK_UNAVAILABLE', reason: 'key' });
  expect(body).not.toHaveBeenCalled();
  expect(await service.run(2, body)).toBe('ran');
});

describe('onUnavailable', () => {
  // A store that knows it is unusable fails at once, where a dead server takes a store timeout.
  const connect = () => {
    throw new StoreError('it is switched off', { permanent: true, untouched: true });
  };
  const withStoreDown = (options) => jobWith(options, { store: { connect } });

  it('throws by default, whatever onBusy says', async () => {
    const { service } = await withStoreDown({ onBusy: 'skip' });
    const body = jest.fn();
    await expect(service.run(1, body)).rejects.toThrow(LockUnavailableError);
    expect(body).not.toHaveBeenCalled();
  });

  it.each([
    ['skip', undefined],
    [fallback, 'job 1 fell back'],
  ])('%p answers in place of the body', async (onUnavailable, result) => {
    const { service } = await withStoreDown({ onUnavailable });
    expect(await service.run(1, () => 'ran')).toBe(result);
  });

  it("'run' runs the body once with no lock, and says so", async () => {
    const { service, locks } = await withStoreDown({ onUnavailable: 'run' });
    const events = [];
    locks.events$.subscribe((event) => events.push(event));
    const body = jest.fn(() => locks.current() ?? 'unlocked');
    expect(await service.run(1, body)).toBe('unlocked');
    expect(body).toHaveBeenCalledTimes(1);
    expect(events.filter(({ type }) => type === 'ran-unlocked')).toMatchObject([
      { name: 'job:<id>', keys: ['job:1'] },
    ]);
  });

  it("'run' never goes ahead while the store works: not when busy, and not at shutdown", async () => {
    const { app, service, locks } = await jobWith({ onUnavailable: 'run' });
    const body = jest.fn();
    await locks.acquire('job:1');
    await expect(service.run(1, body)).rejects.toThrow(LockBusyError);
    await app.close();
    await expect(service.run(2, body)).rejects.toMatchObject({ code: 'LOCK_UNAVAILABLE', reason: 'closed' });
    expect(body).not.toHaveBeenCalled();
  });

  it("'run' does not repeat a body that failed for another lock's store, or lost its own lock", async () => {
    const { service, locks } = await jobWith({ onUnavailable: 'run' });
    const inner = LockUnavailableError.causedBy(new Error('down'));
    const failing = jest.fn(() => Promise.reject(inner));
    const losing = jest.fn(() => until(() => locks.forceRelease('job:2')));
    await expect(service.run(1, failing)).rejects.toBe(inner);
    await expect(service.run(2, losing)).rejects.toMatchObject({ code: 'LOCK_LOST' });
    expect([failing.mock.calls.length, losing.mock.calls.length]).toEqual([1, 1]);
  });
});
