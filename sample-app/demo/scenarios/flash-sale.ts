import type { Item } from '../../orders/orders.service.js';
import type { ShopClient } from '../shop-client.js';
import { atOnce, countOf, type Scenario } from './scenario.js';

const ORDERS = 300;
const STOCK = 100;

interface Sale {
  sold: number;
  refused: number;
  left: number;
}

export const flashSale: Scenario = {
  title: `${ORDERS} orders at once for ${STOCK} items`,

  async run(shop, print) {
    print(`without the lock: ${describe(await sell(shop, '/orders/unlocked', 'kettle'))}`);
    const sale = await sell(shop, '/orders', 'teapot');
    print(`with @Locked:     ${describe(sale)}`);
    return sale.sold === STOCK && sale.refused === ORDERS - STOCK && sale.left === 0;
  },
};

async function sell(shop: ShopClient, path: string, sku: string): Promise<Sale> {
  await shop.send('POST', `/stock/${sku}`, { count: STOCK });
  const statuses = await atOnce(ORDERS, () => shop.send('POST', path, { items: [{ sku, count: 1 }] }));
  const { count: left } = await shop.get<Item>(`/stock/${sku}`);
  return { sold: await shop.sold(sku), refused: countOf(statuses, 422), left };
}

function describe({ sold, refused, left }: Sale): string {
  return `sold ${sold}, oversold ${Math.max(0, sold - STOCK)}, refused ${refused}, stock says ${left} left`;
}
