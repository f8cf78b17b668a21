import { RedisLockStore } from 'nestjs-distributed-lock';
import { redisBackend } from '../../sample-app/backend.js';
import { startReplica } from '../../sample-app/demo/replica.js';
import { flashSale } from '../../sample-app/demo/scenarios/flash-sale.js';
import { ShopClient } from '../../sample-app/demo/shop-client.js';
import { rowsOf, useCli } from '../operations/cli.js';
import { startService, type Vendor, VENDORS } from '../redis/vendors.js';
import { describeContract } from '../support/contract.js';

const cli = useCli();

describe.each(Object.keys(VENDORS) as Vendor[])('an imitation of %s', (vendor) => {
  let service: Awaited<ReturnType<typeof startService>>;
  beforeAll(async () => (service = await startService(vendor)));
  afterAll(() => service.stop());

  describeContract('RedisLockStore with only its URL', () => new RedisLockStore(service.url));

  it("runs the sample shop's sale", async () => {
    const backend = redisBackend(service.url, 'shop:');
    const apps = await Promise.all(['a', 'b', 'c'].map((name) => startReplica(backend, name)));
    try {
      const lines = [];
      const shop = new ShopClient(await Promise.all(apps.map((app) => app.getUrl())));
      await flashSale.run(shop, (line) => lines.push(line));
      expect(lines).toEqual([
        expect.stringMatching(/without the lock: sold \d+, oversold [1-9]/),
        expect.stringMatching(/sold 100, oversold 0, refused 200, stock says 0 left/),
      ]);
    } finally {
      await Promise.all(apps.map((app) => app.close()));
    }
  });

  it('passes doctor, and fails it once it may evict any key', async () => {
    const doctor = async () => {
      const { code, stdout } = await cli.run(['doctor', '--redis', service.url]);
      return { code, ...Object.fromEntries(rowsOf(stdout).map(({ CHECK, STATUS }) => [CHECK, STATUS])) };
    };
    expect(await doctor()).toMatchObject({ code: 0, version: 'ok', eviction: 'ok', acl: 'ok', lock: 'ok' });
    await service.server.client.config('SET', 'maxmemory-policy', 'allkeys-lru');
    expect(await doctor()).toMatchObject({ code: 1, eviction: 'fail', lock: 'fail' });
  });
});
