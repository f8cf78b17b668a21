import type { Product } from '../../catalog/catalog.service.js';
import { atOnce, countOf, type Scenario } from './scenario.js';

const PRODUCTS = 50;
const REBUILDS = 5;
const READERS = 12;

export const catalogRebuild: Scenario = {
  title: `A cache of ${PRODUCTS} products rebuilt ${REBUILDS} times under ${READERS} busy readers`,

  async run(shop, print) {
    const rebuild = (price: number): Promise<number> => {
      const products = Array.from({ length: PRODUCTS }, (_, index) => ({ sku: `tea-${index}`, price }));
      return shop.send('PUT', '/catalog', { products });
    };
    await rebuild(0);

    const statuses: number[] = [];
    const whole: boolean[] = [];
    const write = async (): Promise<void> => {
      for (let price = 1; price <= REBUILDS; price++) statuses.push(await rebuild(price));
    };
    const read = async (): Promise<void> => {
      while (statuses.length < REBUILDS) whole.push(isWhole(await shop.get<Product[]>('/catalog')));
    };
    await Promise.all([atOnce(READERS, read), write()]);

    const rebuilt = countOf(statuses, 200);
    const torn = countOf(whole, false);
    print(`${rebuilt} rebuilds, ${whole.length} reads, ${torn} saw a half-built cache`);
    return rebuilt === REBUILDS && torn === 0;
  },
};

function isWhole(products: Product[]): boolean {
  return products.length === PRODUCTS && new Set(products.map(({ price }) => price)).size === 1;
}
