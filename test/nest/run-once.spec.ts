import { Locked, LockDuplicateError, RunOnce } from 'nestjs-distributed-lock';
import { sleep, until } from '../support/wait.js';
import { useApps } from './app.js';

const { provide } = useApps();

class Payments {
  runs = 0;

  @RunOnce('payment:<id>')
  async pay(id, declined = false) {
    this.runs++;
    await sleep(5);
    if (declined) throw new Error('declined');
    return 'paid';
  }

  @RunOnce('payment:<id>', { onDuplicate: 'skip' })
  async webhook(id, inside = () => undefined) {
    await inside();
    return 'handled';
  }

  @RunOnce('payment:<id>', {
    onDuplicate(id) {
      return `${id} was paid after ${this.runs} run`;
    },
  })
  async lookUp(id) {}

  @RunOnce('brief', { remember: '200ms', onDuplicate: () => false })
  async brief() {
    return true;
  }

  @Locked('checkout', { wait: 0, minHold: '1 min' })
  async throttled(declined) {
    if (declined) throw new Error('declined');
  }
}

let service;
let locks;
beforeEach(async () => ({ service, locks } = await provide(Payments)));

describe('@RunOnce', () => {
  it('lets duplicates wait, runs the next after a failure, and refuses the rest', async () => {
    const outcomes = await Promise.allSettled([
      service.pay(1, true),
      service.pay(1),
      service.pay(1),
      service.pay(2),
    ]);
    expect(outcomes.map(({ value, reason }) => value ?? reason.code ?? reason.message)).toEqual([
      'declined',
      'paid',
      'LOCK_DUPLICATE',
      'paid',
    ]);
    expect(service.runs).toBe(3);
  });

  it('shares its marks with other methods and with LockService, and falls back as told', async () => {
    await service.pay(1);
    expect(await service.webhook(1)).toBeUndefined();
    expect(await service.lookUp(1)).toBe('1 was paid after 1 run');
    await expect(locks.runOnce('payment:1', () => 'ran')).rejects.toThrow(LockDuplicateError);
    expect(await locks.runOnce('payment:1', () => 'ran', { onDuplicate: () => 'known' })).toBe('known');
  });

  it("does not take a duplicate inside the body for the call's own", async () => {
    await service.pay(1);
    await expect(service.webhook(2, () => service.pay(1))).rejects.toThrow(LockDuplicateError);
  });

  it('forgets after remember', async () => {
    expect(await Promise.all([service.brief(), service.brief()])).toEqual([true, false]);
    await until(() => service.brief());
  });

  it('counts a success in deferRelease only if all of it succeeds', async () => {
    const failing = locks.deferRelease(() =>
      service.pay(1).then(() => Promise.reject(new Error('rolled back'))),
    );
    await expect(failing).rejects.toThrow('rolled back');
    expect(await locks.deferRelease(() => service.pay(1))).toBe('paid');
    await expect(service.pay(1)).rejects.toThrow(LockDuplicateError);
  });
});

it('a body that throws frees its lock at once, whatever minHold says', async () => {
  await expect(service.throttled(true)).rejects.toThrow('declined');
  await service.throttled(false);
  await expect(service.throttled(false)).rejects.toMatchObject({ code: 'LOCK_BUSY' });
});

it('LockService resumes a ticket once, with a larger token', async () => {
  const lock = await locks.acquire('export');
  const ticket = await lock.handOff({ ttl: '1 min' });
  expect((await locks.resume(ticket)).token).toBeGreaterThan(lock.token);
  await expect(locks.resume(ticket)).rejects.toMatchObject({
    code: 'LOCK_LOST',
    reason: 'removed',
    message: 'The lock was lost: the ticket was used, has expired, or its lock was released by force.',
    stack: expect.stringContaining('the ticket was used'),
  });
});
