// Prints the path of a Redis or Valkey server, version 7 or later. If there is none, it gets one through the
// machine's package manager, and says so on stderr. REDIS_SERVER names a binary to use instead.
import { spawnSync } from 'node:child_process';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const condaPrefix = fileURLToPath(new URL('../.cache/redis', import.meta.url));
const folders = [...(process.env.PATH ?? '').split(delimiter), join(condaPrefix, 'bin')];

const versionOf = (program) => spawnSync(program, ['--version'], { encoding: 'utf8' }).stdout ?? '';
const isUsable = (server) => Number(/v=(\d+)/.exec(versionOf(server))?.[1]) >= 7;
const find = () =>
  ['redis-server', 'valkey-server']
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find(isUsable);

const asRoot = (command) => (process.getuid?.() === 0 ? command : ['sudo', ...command]);
const conda = (program) => ({
  program,
  commands: [
    [program, 'create', '-y', '-p', condaPrefix, '--override-channels', '-c', 'conda-forge', 'redis-server'],
  ],
});
// Those that need no root and start no service come first.
const managers = [
  ...['micromamba', 'mamba', 'conda'].map(conda),
  { program: 'brew', commands: [['brew', 'install', 'redis']] },
  {
    program: 'apt-get',
    commands: [asRoot(['apt-get', 'update']), asRoot(['apt-get', 'install', '-y', 'redis-server'])],
  },
];

function install() {
  for (const { program, commands } of managers) {
    if (!versionOf(program)) continue;
    console.error(`Found no redis-server or valkey-server (7 or later). Getting one with ${program}:`);
    const installed = commands.every(([command, ...args]) => {
      console.error(`  ${command} ${args.join(' ')}`);
      return spawnSync(command, args, { stdio: ['inherit', 2, 2] }).status === 0;
    });
    const server = installed && find();
    if (server) return server;
  }
  return undefined;
}

const named = process.env.REDIS_SERVER?.trim();
const server = named ? isUsable(named) && named : (find() ?? install());
if (server) console.log(server);
else {
  console.error(
    named
      ? `REDIS_SERVER is ${named}, which is not a Redis or Valkey server of version 7 or later.`
      : 'No Redis 7 or later could be found or installed. Install redis-server or valkey-server, or set REDIS_SERVER to one.',
  );
  process.exitCode = 1;
}
