import { Command, CommanderError } from 'commander';
import { LockEngine } from '../engine/engine.js';
import { LockKeyError, LockUsageError, toError } from '../errors.js';
import { doctor } from './doctor.js';
import { jobs } from './jobs.js';
import { inspect, list, release } from './locks.js';
import { note } from './output.js';
import { EXIT, type Session } from './session.js';
import { findTarget, type TargetOptions } from './target.js';

const EPILOGUE = `
Addresses are host:port or redis[s]://[user:password@]host:port, with commas between them.
Quote a key as the tables show it, and put -- before one that starts with a dash.

Environment:
  REDIS_URL                the server, unless an option names one
  REDIS_PASSWORD           the password, unless the address has one
  REDIS_SENTINEL_PASSWORD  the password of the Sentinels themselves

Exit codes:
  0  done
  1  the lock is not held, or doctor found a fault
  2  wrong usage
  3  Redis could not be reached, or refused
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
  const program = new Command('nest-locks')
    .description('Shows and frees the locks of nestjs-distributed-lock.')
    .exitOverride()
    .configureOutput({ outputError: () => undefined })
    .configureHelp({ showGlobalOptions: true })
    .option('--redis <url>', 'one server, such as redis://host:6379')
    .option('--cluster <addresses>', 'some nodes of a Redis Cluster')
    .option('--sentinel <addresses>', 'Sentinels')
    .option('--sentinel-name <name>', 'their name for the primary', 'mymaster')
    .option('--redlock <addresses>', 'every server of a RedlockStore')
    .option('--redisson', 'the app uses RedissonLockStore')
    .option('--name-prefix <prefix>', 'its namePrefix')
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
    .command('doctor')
    .description('check latency, eviction policy, replicas, persistence and ACL rights')
    .action(() => perform(doctor));
  return program;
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
