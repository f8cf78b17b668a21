import { LockMetricsModule } from 'nestjs-distributed-lock/prometheus';
import { Registry } from 'prom-client';
import { LOCK_ENGINE } from '../../src/constants.js';
import { useApps } from './apps.js';

const fleet = useApps();

it('counts duplicates and hand-offs, and a lock that was handed off has no holder', async () => {
  const registry = new Registry();
  const engine = (await fleet.boot([], { imports: [LockMetricsModule.forRoot({ registry })] })).get(
    LOCK_ENGINE,
  );
  const scrape = async () => (await registry.metrics()).split('\n');
  for (let call = 0; call < 3; call++) {
    await engine.runOnce('payment:1', () => undefined, { name: 'payment', onDuplicate: 'skip' });
  }
  const ticket = await (await engine.acquire('export:1', { name: 'export' })).handOff({ ttl: 60_000 });
  expect(await scrape()).toEqual(
    expect.arrayContaining([
      'lock_duplicates_total{name="payment"} 2',
      'lock_hand_offs_total{name="export",step="handed-off"} 1',
      'lock_hand_offs_total{name="export",step="resumed"} 0',
      'lock_holders{name="export"} 0',
    ]),
  );

  const lock = await engine.resume(ticket, { name: 'export' });
  expect(await scrape()).toEqual(
    expect.arrayContaining([
      'lock_hand_offs_total{name="export",step="resumed"} 1',
      'lock_holders{name="export"} 1',
      'lock_waiters{name="export"} 0',
    ]),
  );
  await lock.release();
});
