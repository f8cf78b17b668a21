// The same cases run under jest (unit-tests.spec.ts) and under vitest (test/integrations/vitest.spec.ts).
import { Locked, MemoryLockStore } from 'nestjs-distributed-lock';
import { bindLocks } from 'nestjs-distributed-lock/testing';

const pause = (duration) => new Promise((resolve) => setTimeout(resolve, duration));

class Reports {
  @Locked('report', { wait: '5 min' })
  async build(duration = 0) {
    if (duration > 0) await pause(duration);
    return 'built';
  }

  @Locked('report', { wait: 0, minHold: '1h' })
  async throttled() {
    return 'built';
  }

  @Locked('report', { lease: '10s' })
  async stall(stall) {
    stall();
  }
}

/** @param timers `jest` or `vi`. */
export function fakeTimerCases(timers) {
  const watch = (call) => {
    const seen = { outcome: 'pending' };
    call.then(
      (value) => (seen.outcome = value),
      ({ code }) => (seen.outcome = code),
    );
    return seen;
  };
  afterEach(() => void timers.useRealTimers());

  describe.each(['before', 'after'])('with fake timers turned on %s the first call', (when) => {
    let reports;
    let replica;
    beforeEach(async () => {
      if (when === 'before') timers.useFakeTimers();
      const store = new MemoryLockStore();
      [reports, replica] = [bindLocks(new Reports(), store), bindLocks(new Reports(), store)];
      await reports.build();
      if (when === 'after') timers.useFakeTimers();
    });

    it('calls take turns although the time never moves', async () => {
      expect(await Promise.all([reports.build(), replica.build()])).toEqual(['built', 'built']);
    });

    it('wait runs out on time, while the holder renews its lease', async () => {
      const [holder, waiter] = [watch(reports.build(600_000)), watch(replica.build())];
      await timers.advanceTimersByTimeAsync(299_999);
      expect(waiter.outcome).toBe('pending');
      await timers.advanceTimersByTimeAsync(2);
      expect(waiter.outcome).toBe('LOCK_BUSY');
      await timers.advanceTimersByTimeAsync(300_100);
      expect(holder.outcome).toBe('built');
    });

    it('minHold ends on time', async () => {
      await reports.throttled();
      await timers.advanceTimersByTimeAsync(3_599_000);
      await expect(replica.throttled()).rejects.toMatchObject({ code: 'LOCK_BUSY' });
      await timers.advanceTimersByTimeAsync(1010);
      expect(await replica.throttled()).toBe('built');
    });

    it('a jump past the lease loses the lock, as a frozen process does', async () => {
      await expect(reports.stall(() => timers.advanceTimersByTime(11_000))).rejects.toMatchObject({
        code: 'LOCK_LOST',
      });
    });

    it('setting the date changes no lease', async () => {
      await expect(
        reports.stall(() => timers.setSystemTime(new Date('2099-01-01'))),
      ).resolves.toBeUndefined();
    });
  });
}
