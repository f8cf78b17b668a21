import { chownSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const NOBODY = 65534;

/** A temporary folder, and the `spawn` options that run a server in it. Databases refuse to run as root. */
export function serverFolder(name: string) {
  const cwd = mkdtempSync(join(tmpdir(), `lock-${name}-`));
  if (process.getuid() !== 0) return { cwd };
  chownSync(cwd, NOBODY, NOBODY);
  return { cwd, uid: NOBODY, gid: NOBODY };
}
