import { DECLINED_CARD } from '../../orders/orders.service.js';
import { atOnce, countOf, type Scenario } from './scenario.js';

export const doubleClick: Scenario = {
  title: 'A checkout that is declined, retried with a double click, and then repeated',

  async run(shop, print) {
    await shop.send('POST', '/stock/mug', { count: 10 });
    const click = (card: string): Promise<number> =>
      shop.send('POST', '/carts/42/checkout', { items: [{ sku: 'mug', count: 1 }], card });
    const declined = await click(DECLINED_CARD);
    const retried = await atOnce(2, () => click('visa'));
    const repeated = await click('visa');
    const orders = await shop.sold('mug');
    print(
      `declined: ${declined}; retried twice at once: ${retried.sort().join(', ')}; repeated: ${repeated}`,
    );
    print(`orders created: ${orders}`);
    return (
      declined === 402 &&
      countOf(retried, 201) === 1 &&
      countOf([...retried, repeated], 409) === 2 &&
      orders === 1
    );
  },
};
