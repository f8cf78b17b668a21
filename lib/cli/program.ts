import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { LockEngine } from '../engine/engine.js';
import { LockKeyError, LockUsageError, toError } from '../errors.js';
import { doctor } from './doctor.js';
import { jobs, pause, resume } from './jobs.js';
import { inspect, list, release } from './locks.js';
import { note } from './output.js';
import { EXIT, type Session } from './session.js';
import { findTarget, type TargetOptions } from './target.js';

const EPILOGUE = `
Write a URL or an address as the app's settings do, with commas between several.
Quote a key as the tables show it, and put -- before one that starts with a dash.

Environment:
  NEST_LOCKS_USER          the user, for any store
  NEST_LOCKS_PASSWORD      the password, for any store
  REDIS_URL                the server, unless an option names one
  REDIS_PASSWORD           the password for Redis, unless another is given
  REDIS_SENTINEL_PASSWORD  the password of the Sentinels themselves

Exit codes:
  0  done
  1  the lock is not held, the job is not known, or doctor found a fault
  2  wrong usage
  3  the store could not be reached, or refused
  4  release was not confirmed

A stuck lock:
  nest-locks inspect order:42
  nest-locks release order:42`;

/** Runs one command line, and gives its exit code. */
export async function run(args: readonly string[], env: NodeJS.ProcessEnv): Promise<number> {
  let code: number = EXIT.done;
  const program = describeProgram(async (command) => {
    const options = program.opts<TargetOptions & { prefix: string; json?: boolean }>();
    const target = await findTarget(options, env);
    const { prefix, json = false, redisson = false } = options;
    const engine = new LockEngine({ store: target.store, prefix });
    try {
      code = await command({ engine, target, prefix: prefix.trim(), json, redisson });
    } finally {
      await engine.close();
    }
  });
  try {
    await program.parseAsync(args, { from: 'user' });
    return code;
  } catch (error) {
    return report(error);
  }
}

function describeProgram(
  perform: (command: (session: Session) => Promise<number>) => Promise<void>,
): Command {
  const { version } = createRequire(__filename)('nestjs-distributed-lock/package.json') as {
    version: string;
  };
  const program = new Command('nest-locks')
    .description('Shows and frees the locks of nestjs-distributed-lock, and pauses its jobs.')
    .version(version)
    .exitOverride()
    .configureOutput({ outputError: () => undefined })
    .configureHelp({ showGlobalOptions: true })
    .option('--redis <url>', 'one server, such as redis://host:6379')
    .option('--cluster <addresses>', 'some nodes of a Redis Cluster')
    .option('--sentinel <addresses>', 'Sentinels')
    .option('--sentinel-name <name>', 'their name for the primary (default: mymaster)')
    .option('--redlock <addresses>', 'every server of a RedlockStore')
    .option('--redisson', 'the app uses RedissonLockStore')
    .option('--name-prefix <prefix>', 'its namePrefix')
    .option('--postgres <url>', 'a PostgresLockStore')
    .option('--mysql <url>', 'a MysqlLockStore')
    .option('--table <name>', 'the table option of either')
    .option('--etcd <endpoints>', 'an EtcdLockStore')
    .option('--zookeeper <servers>', 'a ZookeeperLockStore')
    .option('--tls-ca <file>', 'use TLS, and trust this certificate authority')
    .option('--tls-cert <file>', "the client's own certificate")
    .option('--tls-key <file>', 'its private key')
    .option('--prefix <prefix>', "the app's prefix, after its ioredis keyPrefix if it has one", 'lock:')
    .option('--json', 'print JSON instead of a table')
    .addHelpText('after', EPILOGUE);
  program
    .command('list')
    .description('list the held locks')
    .argument('[prefix]', 'only keys that start with it')
    .action((start?: string) => perform((session) => list(session, start)));
  program
    .command('inspect')
    .description('show who holds a lock, since when, and how many wait')
    .argument('<key>')
    .action((key: string) => perform((session) => inspect(session, key)));
  program
    .command('release')
    .description('show the holders of a lock, ask, and take it from them')
    .argument('<key>')
    .option('-y, --yes', 'do not ask')
    .action((key: string, { yes = false }: { yes?: boolean }) =>
      perform((session) => release(session, key, yes)),
    );
  program
    .command('jobs')
    .description('show the last run of each singleton job')
    .action(() => perform(jobs));
  program
    .command('pause')
    .description('skip the ticks of a job on every replica, until it is resumed')
    .argument('<job>')
    .option('-f, --force', 'also if no run of it is on record')
    .action((name: string, { force = false }: { force?: boolean }) =>
      perform((session) => pause(session, name, force)),
    );
  program
    .command('resume')
    .description('let a paused job run again')
    .argument('<job>')
    .action((name: string) => perform((session) => resume(session, name)));
  program
    .command('doctor')
    .description("take and release a lock, and on Redis check the servers' settings and rights")
    .action(() => perform(checkStore));
  return program;
}

async function checkStore(session: Session): Promise<number> {
  // For Redis, doctor itself reports each server that it cannot reach.
  if (session.target.sources.length === 0) await session.engine.ping();
  return doctor(session);
}

function report(error: unknown): number {
  if (error instanceof CommanderError) {
    if (error.exitCode === 0) return EXIT.done;
    if (error.code !== 'commander.help') note(`nest-locks: ${withoutInput(error)}. See nest-locks --help.`);
    return EXIT.usage;
  }
  // The reader, such as head, has all it wants.
  if ((error as NodeJS.ErrnoException).code === 'EPIPE') return EXIT.done;
  note(`nest-locks: ${toError(error).message}`);
  return error instanceof LockUsageError || error instanceof LockKeyError ? EXIT.usage : EXIT.unavailable;
}

/** Commander repeats what it did not understand, and a misplaced argument may hold a password. */
function withoutInput({ code, message }: CommanderError): string {
  const suggestion = /\n\((Did you mean [\w, -]+)\?\)$/.exec(message)?.[1];
  const hint = suggestion ? `. ${suggestion}` : '';
  if (code === 'commander.unknownCommand') return `unknown command${hint}`;
  if (code === 'commander.excessArguments') return 'too many arguments. Quote a key that has spaces';
  if (code !== 'commander.unknownOption') return message.replace(/^error: /, '');
  const name = /'(--[a-z-]+(?=['=])|-[a-z])/i.exec(message)?.[1];
  return `unknown option${name ? ` ${name}` : ''}${hint}`;
}
