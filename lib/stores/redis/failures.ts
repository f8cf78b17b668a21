import type { Redis } from 'ioredis';
import { toError } from '../../errors.js';
import { StoreError } from '../store.js';
import { socketOf } from './ioredis-internals.js';

export const CLOSED = 'Redis closed the connection';
export const SILENT = 'Redis does not answer';
export const TOO_OLD = 'Locks need Redis 6 or later, or Valkey.';

/** Replies that last until somebody changes a setting, with what to change. The first that fits is used. */
const REFUSALS: [RegExp, string][] = [
  [/WRONGPASS|NOAUTH|invalid password/, 'Check the user name and password.'],
  [
    /NOPERM|ACL failure|user executing the script/,
    'The Redis user needs the commands listed in docs/redis.md, on all keys under the lock prefix.',
  ],
  [/^ERR (DB index|SELECT is not allowed)/, 'Choose a database that this server has.'],
  [/^ERR Error compiling script/, TOO_OLD],
  [
    /bad lua script for redis cluster/i,
    'This proxy checks the text of scripts. Set its parameter script_check_enable to 0.',
  ],
  [
    /unknown (redis )?command|command is not allowed from script/i,
    'Locks need a server that runs Lua scripts, and allows in them the commands listed in docs/redis.md.',
  ],
  [/^ERR This instance has cluster support disabled/, 'Give its URL as redis, and not a Cluster.'],
];

/** How Redis and sharding proxies refuse a script whose keys are in several slots. */
const CROSS_SLOT = /CROSSSLOT|same slot/i;

/** Replies that Redis gives in place of running a command. An error from inside a script says so at its end. */
const NOT_RUN =
  /^(NOPERM|NOAUTH|NOSCRIPT|LOADING|BUSY|MASTERDOWN|CLUSTERDOWN|CROSSSLOT|MOVED|ASK|TRYAGAIN) (?!.*script: )/s;
/** These stop a script at its first write. Redis 6 puts words of its own before them. */
const NOT_WRITTEN =
  /(?:^|^ERR Error running script.* -)((?:READONLY|NOREPLICAS|MISCONF) .*?)(?: script: .*)?$/s;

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
  const unwritten = NOT_WRITTEN.exec(message)?.[1];
  const text = (unwritten ?? (message || String(code)))
    .replace(/^Connection is closed\.$/, CLOSED)
    .replace(/, with args beginning with.*/s, '')
    .replace(/ the '.*' key$/s, ' a lock key')
    // Proxies go on to list the keys.
    .replace(
      new RegExp(`.*(?:${CROSS_SLOT.source}).*`, 'is'),
      'CROSSSLOT the keys of a script are in several slots',
    );
  const advice = REFUSALS.find(([pattern]) => pattern.test(text))?.[1];
  return new StoreError(advice ? `${text.replace(/\.$/, '')}. ${advice}` : text, {
    untouched: untouched ?? (unwritten !== undefined || NOT_RUN.test(text)),
    permanent: advice !== undefined,
  });
}

/** A server that expects TLS hangs up on plain text. One that does not is silent, or answers in plain text. */
export function withTlsAdvice(failure: StoreError, client: Redis): StoreError {
  const { message } = failure;
  // A TLS alert has 7 bytes. A server that has sent more has understood us.
  if ((socketOf(client)?.bytesRead ?? 0) > 7) return failure;
  const { tls } = client.options;
  const suspect = tls
    ? /wrong version number|packet length too long|before secure TLS/.test(message) ||
      (message === SILENT && socketOf(client)?.connecting === false)
    : message === CLOSED || /ECONNRESET|EPIPE|Protocol error/.test(message);
  if (!suspect) return failure;
  const advice = tls
    ? 'The TLS handshake did not finish. If this port has no TLS, use redis:// and no tls option.'
    : 'If this port expects TLS, use rediss:// or the tls option.';
  return new StoreError(`${message.trim().replace(/\.$/, '')}. ${advice}`, { untouched: true });
}

/** Whether the server gave this error as its answer, as opposed to a failure of the connection. */
export function isReply(error: unknown): boolean {
  return toError(error).name === 'ReplyError';
}

/** For `catch`: passes on only a failure of the connection. */
export function ignoreReply(error: unknown): undefined {
  if (!isReply(error)) throw error;
  return undefined;
}

/** Whether the server lacks a command, or keeps it from this user. */
export function isWithheld(error: unknown): boolean {
  const { message } = toError(error);
  return (
    isReply(error) && /NOPERM|unknown|unsupported|disabled|not (support|allowed|available)/i.test(message)
  );
}

/** Whether the server is no longer what the connection found it to be, so that a new one has to check again. */
export function needsNewConnection(error: unknown): boolean {
  const { message } = explain(error);
  return (
    /^(READONLY|MASTERDOWN|UNBLOCKED|NOAUTH|ERR WAIT cannot be used with replica)/.test(message) ||
    CROSS_SLOT.test(message)
  );
}

/** The first of `attempts` to succeed. If none does, it fails as the first one did. */
export function firstSuccess<T>(attempts: Promise<T>[]): Promise<T> {
  return Promise.any(attempts).catch(({ errors }: AggregateError) => {
    throw errors[0] ?? new StoreError('no node of the Cluster serves locks', { untouched: true });
  });
}
