// Builds dist/cjs (with the sample app) and dist/esm.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import './embed-lua.mjs';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');

rmSync('dist', { recursive: true, force: true });
for (const project of ['tsconfig.json', 'tsconfig.esm.json']) {
  execFileSync(process.execPath, [tsc, '--project', project], { stdio: 'inherit' });
}
writeFileSync('dist/esm/package.json', '{ "type": "module" }\n');

// ioredis is optional. An ES module has no `require` to load it on demand, so it borrows the CommonJS file.
writeFileSync(
  'dist/esm/lib/stores/redis/ioredis.js',
  "export { loadIoredis } from '../../../../cjs/lib/stores/redis/ioredis.js';\n",
);
// Without ioredis its types must be `any`, not an error. TypeScript does not copy this comment from the source.
for (const name of readdirSync('dist', { recursive: true }).filter((each) => each.endsWith('.d.ts'))) {
  const text = readFileSync(`dist/${name}`, 'utf8');
  writeFileSync(`dist/${name}`, text.replace(/^import .* from 'ioredis';$/gm, '// @ts-ignore\n$&'));
}
