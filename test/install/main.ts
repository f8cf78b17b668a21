// npm run test:install [-- --all | <combination>...]
// A git install takes the last commit, without uncommitted changes.
import assert from 'node:assert/strict';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { PostgresServer } from '../stores/support/postgres-server.js';
import findRedis from '../support/global-setup.cjs';
import { RedisServer } from '../support/redis-server.js';
import { checkApp } from './check-app.js';
import { type Combination, combinations } from './combinations.js';
import { FreshApp } from './fresh-app.js';
import { root, run } from './run.js';

const { values, positionals } = parseArgs({ options: { all: { type: 'boolean' } }, allowPositionals: true });
const names = combinations.map(({ name }) => name);
for (const name of positionals) assert(names.includes(name), `${name} is not one of ${names.join(', ')}.`);
const chosen = combinations.filter(
  ({ name, usual }) => values.all || (positionals.length > 0 ? positionals.includes(name) : usual),
);

async function check(title: string, body: () => Promise<unknown>) {
  const startedAt = Date.now();
  try {
    await body();
    console.log(`ok      ${title} (${Math.round((Date.now() - startedAt) / 1000)} s)`);
  } catch (error) {
    console.log(`FAILED  ${title}\n${error.message}`);
    process.exitCode = 1;
  }
}

async function checkPackage(tarball: string) {
  const tool = (name: string, ...args: string[]) => run(join(__dirname, 'node_modules/.bin', name), args);
  await check('publint', () => tool('publint', 'run', tarball, '--strict'));
  await check('arethetypeswrong', () => tool('attw', tarball, '--no-definitely-typed'));
  await check('the report in api/', () =>
    run(process.execPath, [join(__dirname, 'api-report.mjs'), '--check']),
  );
  await check('the links of the packed pages', async () => {
    const files = (await run('tar', ['-tzf', tarball]))
      .split('\n')
      .map((file) => file.replace('package/', ''));
    assert(files.includes('docs/settings.md'));
    const broken = files
      .filter((file) => file.endsWith('.md'))
      .flatMap((page) =>
        [...readFileSync(join(root, page), 'utf8').matchAll(/\]\((?!\w+:)([^)#]+)/g)]
          .map(([, link]) => join(dirname(page), link))
          .filter((path) => !files.some((file) => file.startsWith(path)))
          .map((path) => `${page}: ${path}`),
      );
    assert.deepEqual(broken, []);
  });
  await check('doc comments in the declarations', async () => {
    for (const build of ['cjs', 'esm']) {
      const declarations = readFileSync(join(root, `dist/${build}/src/lock.service.d.ts`), 'utf8');
      assert.match(declarations, /\*\/\s+withLock</);
    }
  });
}

async function checkCombination(combination: Combination, folder: string, tarball: string) {
  const [redis, postgres] = await Promise.all([RedisServer.start(), PostgresServer.start()]);
  try {
    const commit = (await run('git', ['rev-parse', 'HEAD'])).trim();
    const app = new FreshApp(join(folder, combination.name), combination);
    await app.create(combination.from === 'git' ? `git+${pathToFileURL(root)}#${commit}` : tarball, {
      REDIS_URL: redis.url,
      DATABASE_URL: postgres.url,
    });
    await checkApp(app, combination, postgres.url);
  } finally {
    await Promise.all([redis.stop(), postgres.stop()]);
  }
}

async function main() {
  findRedis();
  const folder = mkdtempSync(join(tmpdir(), 'lock-install-'));
  try {
    const tarball = join(
      folder,
      (await run('npm', ['pack', '--silent', '--pack-destination', folder])).trim(),
    );
    await Promise.all([
      checkPackage(tarball),
      ...chosen.map((each) => check(each.name, () => checkCombination(each, folder, tarball))),
    ]);
  } finally {
    if (process.exitCode) console.log(`The apps are left in ${folder}.`);
    else rmSync(folder, { recursive: true, force: true });
  }
}

void main();
