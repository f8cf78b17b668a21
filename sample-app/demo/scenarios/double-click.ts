import { atOnce, countOf, type Scenario } from './scenario.js';

export const doubleClick: Scenario = {
  title: 'A checkout clicked twice at once, and again after the answer',

  async run(shop, print) {
    await shop.send('POST', '/stock/mug', { count: 10 });
    const click = (): Promise<number> =>
      shop.send('POST', '/carts/42/checkout', { items: [{ sku: 'mug', count: 1 }] });
    const statuses = [...(await atOnce(2, click)), await click()];
    const orders = await shop.sold('mug');
    print(`answers ${statuses.join(', ')}; orders created: ${orders}`);
    return orders === 1 && countOf(statuses, 201) === 1 && countOf(statuses, 409) === 2;
  },
};
