import { join } from 'node:path';
import { sellOut, STOCK } from '../stores/support/shop.js';
import { useChildren } from '../support/child.js';
import { useRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';

const servers = [useRedis(), useRedis(), useRedis()];
const store = () => ({
  module: join(__dirname, 'store.ts'),
  settings: { urls: servers.map((each) => each().url) },
});

describe.each([3, 2])('RedlockStore across processes, with %i of 3 servers up', (alive) => {
  const startChild = useChildren();
  beforeAll(() => Promise.all(servers.slice(alive).map((server) => server().kill())));

  it('lets three processes sell exactly the stock, and exit by themselves after close', async () => {
    const { shops, sold, left } = await sellOut(startChild, { ...store(), locked: true });
    expect({ sold, left }).toEqual({ sold: STOCK, left: 0 });
    await until(() => shops.every((shop) => shop.process.exitCode !== null), 5000);
    for (const shop of shops) expect([await shop.exited, shop.output]).toEqual([0, '']);
  }, 120_000);
});
