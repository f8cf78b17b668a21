import { join } from 'node:path';
import { useChildren } from '../support/child.js';
import { useRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';

jest.setTimeout(60_000);
const redis = useRedis();
const start = useChildren();

async function startShop(REDIS_URL) {
  const env = { REDIS_URL, PORT: '0', HOST: '', SHOP_PREFIX: '', NO_COLOR: '1' };
  const child = start(join(__dirname, '../../sample-app/main.ts'), {}, { env });
  const [, url] = await until(() => /Listening on (\S+)/.exec(child.output), 40_000);
  const get = (path) => fetch(url + path);
  const post = async (path, body) => {
    const headers = { 'content-type': 'application/json' };
    return (await fetch(url + path, { method: 'POST', headers, body: JSON.stringify(body) })).status;
  };
  return { child, get, post };
}

it('runs alone with no REDIS_URL, says so, and sells an order whole or not at all', async () => {
  const { child, get, post } = await startShop('');
  expect(child.output).toContain('REDIS_URL is not set');
  const order = (...items) => post('/orders', { items });
  const tea = { sku: 'tea', count: 2 };
  expect(await post('/stock/tea', { count: 3 })).toBe(201);

  expect([await order(tea, { sku: 'mug', count: 1 }), await order(tea, tea)]).toEqual([422, 422]);
  for (const items of [[], [null], [{ sku: 'tea', count: -1 }], [{ sku: '', count: 1 }]]) {
    expect(await order(...items)).toBe(400);
  }
  expect(await post('/transfers', { from: 'a', to: 'b', amount: 1 })).toBe(422);
  expect(await order(tea)).toBe(201);
  expect(await (await get('/stock/tea')).json()).toEqual({ sku: 'tea', count: 1 });
});

it('keeps its data in the Redis at REDIS_URL, and reports on its locks', async () => {
  const { get, post } = await startShop(redis().url);
  await post('/stock/tea', { count: 3 });
  expect(await redis().client.get('shop:data:stock:tea')).toBe('3');
  expect(await (await get('/metrics')).text()).toMatch(/^lock_hold_seconds_count\{.*"stock:<sku>".*\} 1$/m);
  expect(await (await get('/health')).json()).toMatchObject({
    status: 'ok',
    info: { locks: { status: 'up' } },
  });

  await redis().kill();
  expect((await get('/health')).status).toBe(503);
});
