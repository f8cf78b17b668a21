// The tests start many processes, and each would compile the same files again.
const { createHash } = require('node:crypto');
const { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { version } = require('@swc/core/package.json');

const FOLDER = join(__dirname, '../../.cache/swc');
const SETTINGS = version + readFileSync(join(__dirname, '../../.swcrc'), 'utf8');

const hash = (text) => createHash('sha256').update(text).digest('hex');

/** The JavaScript for a TypeScript file. Each file has one entry in the cache, which starts with a hash of its input. */
exports.compile = (file) => {
  const entry = join(FOLDER, hash(file));
  const stamp = hash(SETTINGS + readFileSync(file, 'utf8'));
  const cached = existsSync(entry) ? readFileSync(entry, 'utf8') : '';
  if (cached.startsWith(stamp)) return cached.slice(stamp.length);

  const { code } = require('@swc/core').transformFileSync(file);
  mkdirSync(FOLDER, { recursive: true });
  // Renamed into place, so that no other process reads half of it.
  writeFileSync(`${entry}.${process.pid}`, stamp + code);
  renameSync(`${entry}.${process.pid}`, entry);
  return code;
};
