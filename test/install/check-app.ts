import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import manifest from '../../package.json';
import { sourceEntries } from '../support/source-entries.cjs';
import type { Combination } from './combinations.js';
import type { FreshApp } from './fresh-app.js';

const optionalPeers = Object.keys(manifest.peerDependenciesMeta);

/** Uses an installed package as its users do. */
export async function checkApp(app: FreshApp, combination: Combination, databaseUrl: string) {
  assert.match(await app.run('node', '--version'), new RegExp(`^v${combination.node}\\.`));
  await checkPostgresAlone(app, combination, databaseUrl);
  await checkRedis(app, combination);
  await checkOptionalPeers(app, combination);
}

async function checkPostgresAlone(app: FreshApp, { jest }: Combination, databaseUrl: string) {
  const installed = optionalPeers.filter((name) => existsSync(join(app.folder, 'node_modules', name)));
  assert.deepEqual(installed, ['pg']);
  assert.deepEqual(JSON.parse(await app.start('postgres-app.ts')), { left: 6 });
  assert.match(await app.bin('nest-locks', 'doctor', '--postgres', databaseUrl), /taken and released/);
  assert.equal((await app.bin('nest-locks', '--version')).trim(), manifest.version);
  if (!jest) return;
  app.copy('stock.test.ts', 'src/stock.spec.ts');
  await app.bin('jest');
}

async function checkRedis(app: FreshApp, { ioredis, jest }: Combination) {
  await app.install(`ioredis@${ioredis}`);
  const outcome = JSON.parse(await app.start('main.ts'));
  assert.deepEqual(outcome, { left: 6, key: 'stock:tea', held: true, rival: null });
  await app.run('node', 'mixed-builds.mjs');
  assert.match(await app.bin('nest-locks', 'jobs', '--json'), /Jobs\.tick/);
  if (!jest) return;
  app.copy('redis.test.ts', 'src/stock.spec.ts');
  await app.bin('jest');
}

async function checkOptionalPeers(app: FreshApp, { nest, ioredis, schedule }: Combination) {
  const versions = {
    ...manifest.peerDependencies,
    ioredis,
    '@nestjs/terminus': nest,
    '@nestjs/schedule': schedule,
  };
  await app.install(...optionalPeers.map((name) => `${name}@${versions[name]}`));
  const entries = Object.keys(sourceEntries);
  app.write(
    'src/entries.ts',
    entries.map((name, index) => `export * as entry${index} from '${name}';\n`).join(''),
  );
  await app.start('schedule-app.ts');
  app.write('load.cjs', `for (const name of ${JSON.stringify(entries)}) { require(name); }`);
  app.write('load.mjs', `for (const name of ${JSON.stringify(entries)}) await import(name);`);
  for (const file of ['load.cjs', 'load.mjs']) await app.run('node', file);
}
