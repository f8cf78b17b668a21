// Runs test/stores against real servers, which the specs install and start. Arguments go to jest.
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';

const path = (name) => fileURLToPath(new URL(`../${name}`, import.meta.url));

await createRequire(import.meta.url)('jest').run([
  `--config=${path('jest.servers.config.cjs')}`,
  ...process.argv.slice(2),
  // Last, since jest would add the arguments that follow it to the list.
  `--roots=${path('test/stores')}`,
]);
