import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';

const ROOT = join(__dirname, '../..');
const CYCLE = 'import-x/no-cycle';
const LAYER = 'import-x/no-restricted-paths';

/** A file, the file from which it imports a type, and the rule that must object. */
const IMPORTS: [string, string, string | undefined][] = [
  ['lib/one.ts', 'lib/two.ts', CYCLE],
  ['lib/two.ts', 'lib/one.ts', CYCLE],
  ['src/one.ts', 'src/two.ts', CYCLE],
  ['src/two.ts', 'src/three.ts', CYCLE],
  ['src/three.ts', 'src/one.ts', CYCLE],
  ['lib/stores/memory/up.ts', 'lib/engine/leaf.ts', LAYER],
  ['lib/support/up.ts', 'lib/stores/store.ts', LAYER],
  ['lib/engine/transport/up.ts', 'lib/engine/keys/leaf.ts', LAYER],
  ['lib/engine/keys/up.ts', 'lib/engine/calls/leaf.ts', LAYER],
  ['lib/engine/calls/up.ts', 'lib/engine/engine.ts', LAYER],
  ['lib/engine/transport/past.ts', 'lib/stores/memory/leaf.ts', LAYER],
  ['lib/engine/calls/down.ts', 'lib/engine/keys/leaf.ts', undefined],
  ['lib/engine/transport/down.ts', 'lib/stores/store.ts', undefined],
];

it("the project's lint objects to cycles and upward imports, even of types alone", () => {
  const folder = mkdtempSync(join(tmpdir(), 'lock-lint-'));
  const write = (file: string, text: string) => {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), text);
  };
  try {
    cpSync(join(ROOT, 'eslint.config.mjs'), join(folder, 'eslint.config.mjs'));
    symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
    write('tsconfig.json', JSON.stringify({ compilerOptions: { strict: true, types: [], lib: ['es5'] } }));
    for (const [, imported] of IMPORTS) write(imported, 'export type Thing = string;');
    for (const [file, imported] of IMPORTS) {
      const path = `./${relative(dirname(file), imported).replace(/ts$/, 'js')}`;
      write(file, `import type { Thing as Other } from '${path}';\nexport type Thing = { other: Other };`);
    }

    const eslint = join(ROOT, 'node_modules/eslint/bin/eslint.js');
    const { stdout } = spawnSync(process.execPath, [eslint, '--format=json', 'lib', 'src'], { cwd: folder });
    const objections = JSON.parse(String(stdout)).flatMap(({ filePath, messages }) =>
      messages.map(({ ruleId }) => `${filePath.replace(/.*lock-lint-\w+\//, '')}: ${ruleId}`),
    );
    const expected = IMPORTS.filter(([, , rule]) => rule).map(([file, , rule]) => `${file}: ${rule}`);
    expect(new Set(objections)).toEqual(new Set(expected));
  } finally {
    rmSync(folder, { recursive: true });
  }
}, 60_000);
