import { setTimeout as sleep } from 'node:timers/promises';
import type { Order } from '../../orders/orders.service.js';
import type { Statistics } from '../../statistics/statistics.service.js';
import type { Scenario } from './scenario.js';

const TICKS = 4;
const PATIENCE = 15_000;

export const statisticsJob: Scenario = {
  title: 'A statistics job that all three replicas schedule for every second',

  async run(shop, print) {
    const placed = (await shop.get<Order[]>('/orders')).length;
    const isComplete = ({ runs, orders }: Statistics): boolean => runs.length >= TICKS && orders === placed;
    const deadline = Date.now() + PATIENCE;
    let statistics: Statistics;
    do {
      await sleep(100);
      statistics = await shop.get<Statistics>('/statistics');
    } while (!isComplete(statistics) && Date.now() < deadline);

    const runners = new Map<number, string[]>();
    for (const { tick, replica } of statistics.runs)
      runners.set(tick, [...(runners.get(tick) ?? []), replica]);
    for (const [tick, replicas] of runners) {
      print(`tick ${new Date(tick).toTimeString().slice(0, 8)} ran on ${replicas.join(' and ')}`);
    }
    print(`the job counted ${statistics.orders} of ${placed} orders`);
    return isComplete(statistics) && runners.size === statistics.runs.length;
  },
};
