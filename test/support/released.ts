import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';

/** Version 0.1.0. */
export const RELEASED_COMMIT = 'bb3f902';

const root = join(__dirname, '../..');

/** Builds the released commit from git with its own dependencies, once, and gives its folder. */
export function buildReleased(): string {
  const folder = join(root, '.cache', `released-${RELEASED_COMMIT}`);
  if (existsSync(folder)) return folder;
  mkdirSync(join(root, '.cache'), { recursive: true });
  const cwd = mkdtempSync(`${folder}-`);
  try {
    execFileSync('git', ['archive', '--output', join(cwd, 'source.tar'), RELEASED_COMMIT], { cwd: root });
    execFileSync('tar', ['-xf', 'source.tar'], { cwd });
    // Its `prepare` script builds it.
    execFileSync('npm', ['ci', '--no-audit', '--no-fund', '--loglevel', 'error'], { cwd });
    // Another process may have built it meanwhile.
    if (!existsSync(folder)) renameSync(cwd, folder);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
  return folder;
}
