const { execFileSync } = require('node:child_process');
const { join } = require('node:path');

module.exports = () => {
  execFileSync(process.execPath, [join(__dirname, '../../scripts/embed-lua.mjs')], { stdio: 'inherit' });
  // So that a spec which comes to need a server fails here, and is moved out.
  process.env.REDIS_SERVER = 'unit-tests-have-no-server';
};
