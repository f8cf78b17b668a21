import { spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { transformFileSync } from '@swc/core';
import manifest from '../../package.json';

const ROOT = join(__dirname, '../..');

/** Installs the bin where it finds `clients` and the package's own dependencies, and no Nest. */
export function useCli(clients = ['ioredis']) {
  const home = mkdtempSync(join(tmpdir(), 'nest-locks-'));
  const bin = join(home, manifest.bin['nest-locks']);
  const running = new Set<ReturnType<typeof spawn>>();

  beforeAll(() => {
    for (const file of readdirSync(join(ROOT, 'lib'), { recursive: true, encoding: 'utf8' })) {
      if (!file.endsWith('.ts')) continue;
      const compiled = join(home, 'dist/cjs/lib', file.replace(/ts$/, 'js'));
      mkdirSync(dirname(compiled), { recursive: true });
      writeFileSync(compiled, transformFileSync(join(ROOT, 'lib', file), { sourceMaps: false }).code, {
        mode: 0o755,
      });
    }
    writeFileSync(join(home, 'package.json'), JSON.stringify(manifest));
    mkdirSync(join(home, 'node_modules/@types'), { recursive: true });
    for (const name of [...clients, ...Object.keys(manifest.dependencies)])
      symlinkSync(join(ROOT, 'node_modules', name), join(home, 'node_modules', name));
  });
  afterEach(() => running.forEach((child) => child.kill('SIGKILL')));
  afterAll(() => rmSync(home, { recursive: true, force: true }));

  function launch(program: string, args: string[], env = {}) {
    const PATH = `${dirname(process.execPath)}:${process.env.PATH}`;
    const child = spawn(program, args, { env: { PATH, BIN: bin, ...env } });
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'])
      child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
    running.add(child);
    const done = new Promise<typeof output & { code: number }>((resolve, reject) => {
      child
        .once('error', reject)
        .once('close', (code) => (running.delete(child), resolve({ code, ...output })));
    });
    return { child, output, done };
  }

  return {
    run: (args: string[], env = {}) => launch(bin, args, env).done,
    /** `$BIN` is the program. */
    shell: (command: string, env = {}) =>
      launch('bash', ['--norc', '-o', 'pipefail', '-c', command], env).done,
    /** The same on a terminal, which util-linux's `script` provides. */
    onTerminal: (command: string, env = {}) => launch('script', ['-qec', command, '/dev/null'], env),
  };
}

/** The rows of a printed table, by heading. */
export function rowsOf(table: string) {
  const [head, ...rows] = table
    .trimEnd()
    .split('\n')
    .map((line) => line.split(/ {2,}/));
  return rows.map((row) => Object.fromEntries(head.map((name, column) => [name, row[column]])));
}
