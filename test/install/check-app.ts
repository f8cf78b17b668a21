import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import manifest from '../../package.json';
import { sourceEntries } from '../support/source-entries.cjs';
import type { Combination } from './combinations.js';
import type { FreshApp } from './fresh-app.js';

const optionalPeers = Object.keys(manifest.peerDependenciesMeta);

/** Uses an installed package as its users do. */
export async function checkApp(app: FreshApp, { node, nest, jest }: Combination) {
  assert.match(await app.run('node', '--version'), new RegExp(`^v${node}\\.`));
  const extras = optionalPeers.filter((name) => existsSync(join(app.folder, 'node_modules', name)));
  assert.deepEqual(extras, []);

  assert.deepEqual(await app.typeErrors(), []);
  await app.build();
  // It must also end by itself.
  const outcome = JSON.parse(await app.run('node', 'dist/main.js'));
  assert.deepEqual(outcome, { left: 6, key: 'stock:tea', held: true, rival: null });
  await app.run('node', 'mixed-builds.mjs');
  assert.match(await app.bin('nest-locks', 'jobs', '--json'), /Jobs\.tick/);
  if (jest) {
    app.copy('stock.test.ts', 'src/stock.spec.ts');
    await app.bin('jest');
  }

  await app.install(
    ...optionalPeers.map(
      (name) => `${name}@${name.startsWith('@nestjs/') ? nest : manifest.peerDependencies[name]}`,
    ),
    '@types/pg',
  );
  const entries = Object.keys(sourceEntries);
  app.write(
    'src/entries.ts',
    entries.map((name, index) => `export * as entry${index} from '${name}';\n`).join(''),
  );
  assert.deepEqual(await app.typeErrors(), []);
  app.write('load.cjs', `for (const name of ${JSON.stringify(entries)}) { require(name); }`);
  app.write('load.mjs', `for (const name of ${JSON.stringify(entries)}) await import(name);`);
  for (const file of ['load.cjs', 'load.mjs']) await app.run('node', file);
}
