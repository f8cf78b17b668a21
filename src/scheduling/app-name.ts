import { readFileSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import type { AppName } from '../../lib/jobs/name-owner.js';

/** Names the app by the package.json above its main file. Gives nothing where that would be a guess. */
export function findAppName(): AppName | undefined {
  // PM2 starts an app from a script of its own.
  const main = process.env.pm_exec_path ?? process.argv[1];
  // Under a test runner, the main file says nothing about the app.
  if (!main || main.split(sep).includes('node_modules')) return undefined;
  // From the file itself, since `node .` gives a folder.
  for (let folder = resolve(main); ; folder = dirname(folder)) {
    const name = packageNameIn(folder);
    if (name) {
      // Nest's and Nx's monorepos have one package.json, and each app in apps/<name> or dist/apps/<name>.
      const path = relative(folder, dirname(main)).split(sep);
      return { package: name, project: path.includes('apps') ? path[path.indexOf('apps') + 1] : undefined };
    }
    if (folder === dirname(folder)) return undefined;
  }
}

function packageNameIn(folder: string): string | undefined {
  try {
    return (JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')) as { name?: string }).name;
  } catch {
    return undefined;
  }
}
