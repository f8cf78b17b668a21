import { randomUUID } from 'node:crypto';
import { LockEngine } from 'nestjs-distributed-lock/core';
import { WAITER_TTL } from '../../../lib/stores/protocol.js';
import { useChildren } from '../../support/child.js';
import { describeContract } from '../../support/contract.js';
import { expectCronOnce } from '../../support/cron-once.js';
import { sleep, until } from '../../support/wait.js';
import { sellOut, STOCK } from './shop.js';

export interface StoreUnderTest {
  /** The absolute path of a module that exports `createStore(settings)`. Child processes load it too. */
  module: string;
  /** Plain JSON. Asked for once the servers are up. */
  settings: () => unknown;
  /** Crashes the server and starts it again at the same address. */
  restart: () => Promise<unknown>;
  /** Whether a hold outlives `restart`. If not, its holder must know before anyone else enters. Default: true. */
  keepsHolds?: boolean;
}

/** What every store must show against its real server. */
export function describeStore(
  title: string,
  { module, settings, restart, keepsHolds = true }: StoreUnderTest,
) {
  const createStore = () => jest.requireActual(module).createStore(settings());

  describeContract(title, createStore);

  describe(`${title} across processes and restarts`, () => {
    const startChild = useChildren();

    it('lets three processes sell exactly the stock through @Locked, and exit by themselves after close', async () => {
      const { shops, sold, left } = await sellOut(startChild, { module, settings: settings(), locked: true });
      expect({ sold, left }).toEqual({ sold: STOCK, left: 0 });
      await until(() => shops.every((shop) => shop.process.exitCode !== null), 5000);
      for (const shop of shops) expect([await shop.exited, shop.output]).toEqual([0, '']);
    }, 120_000);

    it('runs each cron tick once among three apps', () => expectCronOnce(createStore));

    it('has one holder at a time and rising tokens through a server restart, and recovers by itself', async () => {
      const options = { prefix: `test-${randomUUID()}:`, lease: '60s', wait: Infinity, shutdownTimeout: 0 };
      const engines: LockEngine[] = [];
      try {
        while (engines.length < 3) engines.push(new LockEngine({ ...options, store: await createStore() }));
        const [first, ...others] = engines;
        const holder = await first.acquire('k');
        const locks = [holder];
        const overlaps = [];
        const waiters = Promise.all(
          others.map((engine) =>
            engine.withLock('k', async (lock) => {
              overlaps.push(...locks.filter((earlier) => earlier.held).map(({ token }) => token));
              locks.push(lock);
              await sleep(20);
            }),
          ),
        );
        waiters.catch(() => undefined);
        await until(async () => (await first.registry.inspect('k')).waiting === others.length);

        await restart();
        const isUp = (engine) =>
          engine.ping().then(
            () => true,
            () => false,
          );
        for (const engine of engines) await until(() => isUp(engine), 30_000);
        // Time for every waiter to ask the new server several times.
        await sleep(WAITER_TTL);
        if (keepsHolds) {
          expect([holder.held, locks.length]).toEqual([true, 1]);
          await holder.release();
        } else await holder.release().catch((error) => expect(error.code).toBe('LOCK_LOST'));
        await waiters;
        await first.withLock('k', (lock) => void locks.push(lock));

        expect(overlaps).toEqual([]);
        const tokens = locks.map(({ token }) => token);
        expect(tokens).toHaveLength(4);
        expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
      } finally {
        await Promise.all(engines.map((engine) => engine.close()));
      }
    }, 120_000);
  });
}
