import { execFile } from 'node:child_process';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { useRedis } from '../support/redis-server.js';
import { sourceEntries } from '../support/source-entries.cjs';
import { pages, root } from './pages.js';

// Inside the project, so that the examples find its packages.
const folder = join(root, '.cache/examples');
const redis = useRedis();

const examples = pages.flatMap(({ name, text }) =>
  [...text.matchAll(/^```(?:ts|typescript)\n([^]*?)^```/gm)].map(([, code], index) => ({
    file: join(folder, `${name.replace(/\W/g, '-')}-${index + 1}.ts`),
    code,
  })),
);

const node = (args: string[]) =>
  promisify(execFile)(process.execPath, args, { env: { ...process.env, REDIS_URL: redis().url } }).then(
    ({ stdout }) => stdout,
    ({ message, stdout }) => Promise.reject(new Error(message + stdout)),
  );

beforeAll(() => {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  for (const { file, code } of examples) writeFileSync(file, `${code}\nexport {};\n`);
});

it('compiles every example under strict settings', async () => {
  const paths = Object.fromEntries(Object.entries(sourceEntries).map(([name, file]) => [name, [file]]));
  const compilerOptions = { paths, noEmit: true, rootDir: root, types: ['node', 'jest'] };
  const config = { extends: join(root, 'tsconfig.json'), compilerOptions, include: ['*.ts'] };
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(config));
  expect(await node([require.resolve('typescript/bin/tsc'), '--project', folder])).toBe('');
}, 120_000);

it('runs every example: boots its modules and providers, and calls its tests', async () => {
  const files = examples.map(({ file }) => file);
  const output = await node([
    '--require',
    join(root, 'test/support/register.cjs'),
    join(__dirname, 'run-examples.ts'),
    ...files,
  ]);
  const { modules, providers, functions } = JSON.parse(output.trim().split('\n').at(-1));
  const count = (pattern) => examples.flatMap(({ code }) => code.match(pattern) ?? []).length;
  expect(modules).toBeGreaterThanOrEqual(count(/^@Module\(/gm));
  expect(providers).toBe(count(/^@Injectable\(/gm));
  expect(functions).toBeGreaterThanOrEqual(count(/^export (async )?function \w+\(\)/gm));
  expect(Math.min(modules, providers, functions)).toBeGreaterThan(0);
}, 120_000);
