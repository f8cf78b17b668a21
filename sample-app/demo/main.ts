import { Cleanup } from './cleanup.js';
import { startFleet } from './fleet.js';
import { catalogRebuild } from './scenarios/catalog-rebuild.js';
import { doubleClick } from './scenarios/double-click.js';
import { flashSale } from './scenarios/flash-sale.js';
import type { Scenario } from './scenarios/scenario.js';
import { statisticsJob } from './scenarios/statistics-job.js';
import { transfers } from './scenarios/transfers.js';
import { ShopClient } from './shop-client.js';

const SCENARIOS: Scenario[] = [flashSale, doubleClick, catalogRebuild, transfers, statisticsJob];

async function demo(cleanup: Cleanup): Promise<void> {
  const shop = new ShopClient(await startFleet(cleanup));
  for (const scenario of SCENARIOS) {
    console.log(`\n${scenario.title}`);
    const right = await scenario.run(shop, (line) => console.log(`  ${line}`));
    console.log(right ? '  OK' : '  WRONG');
    if (!right) process.exitCode = 1;
  }
}

const cleanup = new Cleanup();
let interrupted = false;
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, () => {
    interrupted = true;
    void cleanup.run().finally(() => process.exit(1));
  });
}
void demo(cleanup)
  .catch((error: Error) => {
    if (!interrupted) console.error(`The demo failed: ${error.message}`);
    process.exitCode = 1;
  })
  .finally(() => cleanup.run());
