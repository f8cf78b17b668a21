import { unescape } from 'node:querystring';
import { LockUsageError } from '../errors.js';
import { unquote } from './text.js';

/** One server of a connection string. Every part is decoded, and is empty if the string leaves it out. */
export interface ConnectionUrl {
  /** In lower case, without `://`. */
  readonly scheme: string;
  readonly username: string;
  readonly password: string;
  readonly host: string;
  readonly port: string;
  /** Without its first slash. */
  readonly path: string;
  readonly parameters: readonly (readonly [name: string, value: string])[];
}

const PARTS = /^(?:([a-z][\w+-]*):\/\/)?([^/?]*@)?([^/?]*)(.*)$/i;
/** A comma before a scheme, or after a path. The second kind must have no login after it and no parameter before. */
const NEXT_URL = /,\s*(?=[a-z][\w+-]*:\/\/)|,(?<=^[^?]*[^/]\/\d*\s*,)(?!.*@)/i;
/** Parameters in which `@` and `+` are ordinary characters. */
const LOGIN_PARAMETER = /(user(name)?|pass(word)?|pwd)$/i;

/**
 * Reads a URL, a `host:port`, or several of either with commas between. The hosts of `scheme://a,b/path` share
 * the rest of their URL. `usage` is the message for text that is none of these.
 *
 * No error repeats the text, since any part of a malformed URL may be a part of its password.
 */
export function readUrls(text: string, usage: string): ConnectionUrl[] {
  return unquote(text)
    .split(NEXT_URL)
    .flatMap((each) => {
      const [, scheme = '', login = '', hosts, rest = ''] = PARTS.exec(each.trim()) ?? [];
      if (hosts === undefined || /\p{Cc}/u.test(each.trim())) throw new LockUsageError(usage);
      if (each.includes('#') || /@.*,/.test(login) || hasStrayAt(login, hosts, rest)) throw notEncoded(usage);
      const named = hosts.split(',').flatMap((host) => host.trim() || []);
      if (named.length === 0 && !scheme && !login && !rest) return [];
      return (named.length > 0 ? named : ['']).map((host) => readUrl(scheme, login, host, rest, usage));
    });
}

/** An `@` after the host shows that a `/` or `?` in the password has cut it short, and that the host is none. */
function hasStrayAt(login: string, hosts: string, rest: string): boolean {
  if (login + hosts === '') return false;
  if (login.includes(':')) return rest.includes('@');
  const [path = '', ...query] = rest.split('?');
  const isStray = (parameter: string): boolean =>
    parameter.includes('@') && !LOGIN_PARAMETER.test(/^([\w-]+)=/.exec(parameter)?.[1] ?? '');
  return path.includes('@') || query.join('?').split('&').some(isStray);
}

function readUrl(scheme: string, login: string, host: string, rest: string, usage: string): ConnectionUrl {
  // The parser drops the default ports of schemes that it knows, and refuses a login with no host.
  const text = `any://${login}${host || 'none'}${rest}`;
  if (!URL.canParse(text)) throw new LockUsageError(usage);
  const url = new URL(text);
  const decode = (part: string): string => {
    // A % that starts no escape stands for itself. One that starts half a character was meant to.
    if (unescape(part).includes('\uFFFD')) throw notEncoded(usage);
    return unescape(part);
  };
  const withPlus = [...new URLSearchParams(url.search.replaceAll('+', '%2B'))];
  return {
    scheme: scheme.toLowerCase(),
    username: decode(url.username),
    password: decode(url.password),
    host: host && decode(url.hostname).replace(/^\[(.*)\]$/, '$1'),
    port: url.port,
    path: decode(url.pathname.slice(1)),
    parameters: [...url.searchParams].map(([name, value], index) => [
      name,
      LOGIN_PARAMETER.test(name) ? (withPlus[index]?.[1] ?? value) : value,
    ]),
  };
}

function notEncoded(usage: string): LockUsageError {
  return new LockUsageError(
    `${usage} Any # / ? @ , or % in its password must be percent-encoded, as encodeURIComponent does.`,
  );
}
