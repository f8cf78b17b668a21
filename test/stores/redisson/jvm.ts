import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, realpathSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { oneAtATime } from '../../support/one-at-a-time.js';
import { startProcess } from '../../support/server-process.js';
import { until } from '../../support/wait.js';
import { findOrInstall } from '../support/install.js';

const javac = findOrInstall({ name: 'javac', apt: ['default-jdk-headless'] });
const java = join(dirname(realpathSync(javac)), 'java');
const maven = findOrInstall({ name: 'mvn', apt: ['maven'] });
const classPath = oneAtATime('redisson', build);

/** Fetches Redisson and compiles the driver, once for each version of their sources. */
function build() {
  const [pom, source] = ['pom.xml', 'Driver.java'].map((name) => join(__dirname, name));
  const version = createHash('sha1').update(readFileSync(pom)).update(readFileSync(source)).digest('hex');
  const folder = join(__dirname, '../../../.cache/redisson', version);
  const jars = join(folder, 'jars', '*');
  if (!existsSync(join(folder, 'Driver.class'))) {
    mkdirSync(folder, { recursive: true });
    const run = (program, args) => execFileSync(program, args, { stdio: ['ignore', 2, 2] });
    run(maven, ['-B', '-q', '-f', pom, 'dependency:copy-dependencies', `-DoutputDirectory=${dirname(jars)}`]);
    run(javac, ['-cp', jars, '-d', folder, source]);
  }
  return [folder, jars].join(delimiter);
}

/** A real JVM that runs Driver.java. */
export class Jvm {
  private calls = 0;

  private constructor(private readonly process: Awaited<ReturnType<typeof startProcess>>) {}

  static async start(mode: 'single' | 'cluster', url: string, lease: number) {
    const args = [
      '-XX:TieredStopAtLevel=1',
      '-XX:+UseSerialGC',
      '-cp',
      classPath,
      'Driver',
      mode,
      url,
      String(lease),
    ];
    return new Jvm(await startProcess(java, args, /^ready$/m, { stdio: 'pipe' }));
  }

  /** Gives the result as text, or the name of the exception. */
  async call(command: string, name: string, argument: unknown = 0): Promise<string> {
    const id = ++this.calls;
    this.process.child.stdin.write(`${[id, command, name, argument].join('\t')}\n`);
    return until(() => new RegExp(`^${id}\t(.*)\n`, 'm').exec(this.process.output())?.[1], 50_000);
  }

  stop() {
    return this.process.stop();
  }
}
