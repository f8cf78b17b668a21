const { join } = require('node:path');
const manifest = require('../../package.json');

/** The source file behind each of the package's entry points, so that tests import it by name with no build. */
exports.sourceEntries = Object.fromEntries(
  Object.entries(manifest.exports)
    .filter(([, target]) => target.require)
    .map(([path, target]) => [
      manifest.name + path.slice(1),
      join(__dirname, '../..', target.require.replace('dist/cjs/', '').replace(/\.js$/, '.ts')),
    ]),
);
