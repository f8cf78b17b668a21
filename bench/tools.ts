// Fetches and builds what the benchmark needs. Results are kept in .cache/.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';

export const root = join(__dirname, '..');
const cache = join(root, '.cache');

export function installPeers() {
  const cwd = join(__dirname, 'peers');
  if (!existsSync(join(cwd, 'node_modules'))) execFileSync('npm', ['ci'], { cwd, stdio: 'inherit' });
}

export function findRedis() {
  return execFileSync(process.execPath, [join(root, 'scripts/find-redis.mjs')], { encoding: 'utf8' }).trim();
}

/** Gives the program that delays a connection. */
export function compileLink() {
  const program = join(cache, 'bench-link');
  mkdirSync(cache, { recursive: true });
  execFileSync('cc', ['-O2', '-o', program, join(__dirname, 'link.c')], { stdio: 'inherit' });
  return program;
}

/** Gives the class path of Redisson's jars, or nothing on a machine without Java and Maven. */
export function fetchRedisson() {
  const jars = join(cache, 'redisson');
  const goal = ['dependency:copy-dependencies', `-DoutputDirectory=${jars}`];
  const fetch = () => spawnSync('mvn', ['-q', '-f', join(__dirname, 'redisson'), ...goal]).status === 0;
  if (spawnSync('javac', ['-version']).status === 0 && (existsSync(jars) || fetch())) return join(jars, '*');
  console.error('Leaving out Redisson, which needs a JDK and Maven.');
}
