import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { oneAtATime } from '../../support/one-at-a-time.js';

export interface Recipe {
  /** The file to find: a program, or something else that a package brings. */
  name: string;
  /** Where Debian puts it, if not on the PATH. A function is asked again after installing. */
  folders?: string[] | (() => string[]);
  /** Debian's packages. */
  apt?: string[];
  /** conda-forge's packages, for where apt is missing or fails. They go to .cache/<name>. */
  conda?: string[];
  /** The folder in .cache, for a second version of one program. */
  cache?: string;
}

// Debian starts a server as soon as it is installed, unless a policy forbids it.
const APT_INSTALL = `
  policy=/usr/sbin/policy-rc.d
  if [ ! -e $policy ]; then
    trap 'rm -f $policy' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\\nexit 101\\n' > $policy && chmod +x $policy
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 "$@"`;

/**
 * Gives the path of a program, which it first installs if need be. It blocks: call it at the top of a spec or
 * of its server's module, where no test's timeout is running.
 */
export function findOrInstall({ name, folders = [], apt, conda, cache = name }: Recipe): string {
  const condaPrefix = join(__dirname, '../../../.cache', cache);
  const find = () =>
    [
      ...(typeof folders === 'function' ? folders() : folders),
      ...(apt || !conda ? [...process.env.PATH.split(delimiter), '/usr/sbin'] : []),
      join(condaPrefix, 'bin'),
    ]
      .map((folder) => join(folder, name))
      .find((path) => existsSync(path));

  const sudo = process.getuid() === 0 ? [] : ['sudo'];
  const create = ['create', '-q', '-y', '-p', condaPrefix, '--override-channels', '-c', 'conda-forge'];
  const managers = [
    { manager: 'apt-get', packages: apt, command: [...sudo, 'sh', '-c', APT_INSTALL, 'sh'] },
    { manager: 'micromamba', packages: conda, command: ['micromamba', ...create] },
  ];
  for (const { manager, packages, command } of managers) {
    if (find()) break;
    if (!packages || spawnSync(manager, ['--version']).error) continue;
    process.stderr.write(`Found no ${name}. Installing ${packages.join(', ')} with ${manager}.\n`);
    oneAtATime(
      'install',
      () => find() ?? spawnSync(command[0], [...command.slice(1), ...packages], { stdio: ['inherit', 2, 2] }),
    );
  }
  const path = find();
  if (path) return path;
  throw new Error(`${name} could not be found or installed. Install ${(apt ?? conda ?? [name]).join(', ')}.`);
}
