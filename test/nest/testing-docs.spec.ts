import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from '@swc/core';

const page = join(__dirname, '../../docs/testing.md');
const examples = [...readFileSync(page, 'utf8').matchAll(/^```ts\n(.*?)^```/gms)].map(([, source]) => ({
  source,
  name: /^export async function (\w+)/m.exec(source)[1],
}));

it.each(examples)('the example $name in the testing page passes', async ({ source, name }) => {
  const { code } = transformSync(source, { filename: __filename });
  const exported = {};
  new Function('exports', 'require', code)(exported, require);
  await expect(exported[name]()).resolves.toBeUndefined();
});
