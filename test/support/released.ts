import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { oneAtATime } from './one-at-a-time.js';

/** Version 0.1.0. */
export const RELEASED_COMMIT = 'bb3f902';

const root = join(__dirname, '../..');

/** Builds the released commit from git with its own dependencies, once, and gives its folder. */
export function buildReleased(): string {
  const folder = join(root, '.cache', `released-${RELEASED_COMMIT}`);
  if (!existsSync(folder)) oneAtATime('released', () => existsSync(folder) || buildInto(folder));
  return folder;
}

function buildInto(folder: string) {
  const cwd = mkdtempSync(`${folder}-`);
  try {
    execFileSync('git', ['archive', '--output', join(cwd, 'source.tar'), RELEASED_COMMIT], { cwd: root });
    execFileSync('tar', ['-xf', 'source.tar'], { cwd });
    // Its `prepare` script builds it.
    execFileSync('npm', ['ci', '--no-audit', '--no-fund', '--loglevel', 'error'], { cwd });
    renameSync(cwd, folder);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}
