// Embeds each store's lua/ folder as lua.generated.ts, so that bundlers need no loader for .lua files.
// A file that no other includes is a script, and is exported under its name in capitals.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const INCLUDE = /^ *--#include (\S+)$/gm;
const stores = fileURLToPath(new URL('../lib/stores', import.meta.url));

for (const store of readdirSync(stores)) {
  const folder = join(stores, store, 'lua');
  if (!existsSync(folder)) continue;

  const included = new Set();
  const expand = (file) =>
    readFileSync(join(folder, file), 'utf8')
      .replaceAll('\r\n', '\n')
      .replace(INCLUDE, (_, part) => {
        included.add(part);
        return expand(part);
      });
  const exported = readdirSync(folder)
    .map((file) => ({ file, source: expand(file) }))
    .filter(({ file }) => !included.has(file))
    .map(({ file, source }) => {
      const name = basename(file, '.lua').replaceAll('-', '_').toUpperCase();
      return `export const ${name}: string = ${JSON.stringify(source)};\n`;
    });
  writeFileSync(
    join(stores, store, 'lua.generated.ts'),
    `// Generated from lua/. Do not edit.\n${exported.join('')}`,
  );
}
