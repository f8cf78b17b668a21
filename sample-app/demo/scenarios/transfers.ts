import type { Account } from '../../accounts/accounts.service.js';
import { atOnce, countOf, type Scenario } from './scenario.js';

const EACH_WAY = 50;
const OPENING = 1000;
const OUT = { from: 'a', to: 'b', amount: 7 };
const BACK = { from: 'b', to: 'a', amount: 3 };

export const transfers: Scenario = {
  title: `${EACH_WAY} transfers of ${OUT.amount} from a to b, and ${EACH_WAY} of ${BACK.amount} back, all at once`,

  async run(shop, print) {
    for (const id of ['a', 'b']) await shop.send('POST', `/accounts/${id}/deposits`, { amount: OPENING });
    const statuses = await atOnce(2 * EACH_WAY, (index) =>
      shop.send('POST', '/transfers', index % 2 === 0 ? OUT : BACK),
    );
    const { balance: a } = await shop.get<Account>('/accounts/a');
    const { balance: b } = await shop.get<Account>('/accounts/b');

    const done = countOf(statuses, 201);
    const moved = EACH_WAY * (OUT.amount - BACK.amount);
    print(`${done} done; a has ${a} and b has ${b}, together ${a + b} of ${2 * OPENING}`);
    return done === 2 * EACH_WAY && a === OPENING - moved && b === OPENING + moved;
  },
};
