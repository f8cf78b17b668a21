import { toError } from '../../errors.js';
import { StoreError } from '../store.js';

export const TOO_OLD = 'Locks need Redis 7 or later, or Valkey.';
export const IS_CLUSTER = 'Give an ioredis Cluster, or { cluster: [its addresses] }, as redis.';

/** Replies that last until somebody changes a setting, with what to change. */
const REFUSALS: [RegExp, string][] = [
  [/WRONGPASS|NOAUTH|invalid password/, 'Check the user name and password.'],
  [
    /NOPERM|ACL failure|user executing the script/,
    'The Redis user needs the commands listed in docs/redis.md, on all keys under the lock prefix.',
  ],
  [/^ERR (DB index|SELECT is not allowed)/, 'Choose a database that this server has.'],
  [/^ERR Error compiling script/, TOO_OLD],
  [/^ERR unknown command/, 'Locks need a server that has this command.'],
  [/^ERR This instance has cluster support disabled/, 'Give its URL as redis, and not a Cluster.'],
  [/^(MOVED|ASK) /, `This server is part of a Cluster. ${IS_CLUSTER}`],
  [/^CROSSSLOT/, `${IS_CLUSTER} Behind a sharding proxy, use a prefix with a hash tag, such as '{lock}:'.`],
];

/** Replies that Redis gives in place of running a command. An error from inside a script says so at its end. */
const NOT_RUN =
  /^(NOPERM|NOAUTH|NOSCRIPT|READONLY|LOADING|BUSY|MASTERDOWN|NOREPLICAS|MISCONF|CLUSTERDOWN|CROSSSLOT|MOVED|ASK|TRYAGAIN) (?!.*script: )/s;

/** A Cluster node says that an operation belongs elsewhere, or cannot share a script with others just now. */
export class Redirection extends StoreError {
  constructor(
    readonly kind: 'MOVED' | 'ASK' | 'TRYAGAIN',
    readonly address: string,
  ) {
    super(`the Cluster keeps answering ${kind}`, {});
  }
}

export function redirectionIn(error: unknown): Redirection | undefined {
  const [, kind, address = ''] = /^(MOVED|ASK|TRYAGAIN) (?:\d+ (\S+))?/.exec(toError(error).message) ?? [];
  return kind === undefined ? undefined : new Redirection(kind as Redirection['kind'], address);
}

/** Says what an error of ioredis means. Only its text is passed on: the object holds keys, or the password. */
export function explain(error: unknown, untouched?: boolean): StoreError {
  if (error instanceof StoreError) {
    return new StoreError(error.message, {
      permanent: error.permanent,
      untouched: untouched ?? error.untouched,
    });
  }
  const { message, code } = toError(error) as NodeJS.ErrnoException;
  // Node reports a host whose addresses all refuse with a code and no message.
  const text = (message || String(code))
    .replace(/, with args beginning with.*/s, '')
    .replace(/ the '.*' key$/s, ' a lock key');
  const advice = REFUSALS.find(([pattern]) => pattern.test(text))?.[1];
  return new StoreError(advice ? `${text.replace(/\.$/, '')}. ${advice}` : text, {
    untouched: untouched ?? NOT_RUN.test(text),
    permanent: advice !== undefined,
  });
}

/** Whether the server lacks a command, or keeps it from this user. */
export function isWithheld(error: unknown): boolean {
  const { name, message } = toError(error);
  return (
    name === 'ReplyError' &&
    /NOPERM|unknown|unsupported|disabled|not (supported|allowed|available)/i.test(message)
  );
}

/** Whether the server has stopped being the primary, so that a new connection may lead to a better one. */
export function isDemotion(error: unknown): boolean {
  return /^(READONLY|MASTERDOWN|UNBLOCKED|NOAUTH|ERR WAIT cannot be used with replica)/.test(
    toError(error).message,
  );
}

/** The first of `attempts` to succeed. If none does, it fails as the first one did. */
export function firstSuccess<T>(attempts: Promise<T>[]): Promise<T> {
  return Promise.any(attempts).catch(({ errors }: AggregateError) => {
    throw errors[0] ?? new StoreError('no node of the Cluster serves locks', { untouched: true });
  });
}
