const { execFileSync } = require('node:child_process');
const { join } = require('node:path');
const { keepSpareServers } = require('./spare-servers.cjs');

const script = (name) =>
  execFileSync(process.execPath, [join(__dirname, '../../scripts', name)], {
    encoding: 'utf8',
    stdio: ['inherit', 'pipe', 'inherit'],
  });

module.exports = () => {
  script('embed-lua.mjs');
  process.env.REDIS_SERVER = script('find-redis.mjs').trim();
  process.env.SPARE_SERVERS ??= keepSpareServers();
};
