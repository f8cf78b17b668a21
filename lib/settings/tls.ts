import { readFileSync } from 'node:fs';
import { LockUsageError, toError } from '../errors.js';
import { isObject, type Reader, type Settings, textOf } from './named-settings.js';
import { unquote } from './text.js';

/** Reads a switch for TLS as `false`, or as options for `tls.connect`. These may also be written as JSON. */
export function readTls(value: unknown, label: string): Settings | false {
  // pg hides the private key of its options from a spread.
  if (isObject(value)) return { ...value, ...('key' in value && { key: value.key }) };
  const word = unquote(String(value));
  if (/^(true|1|yes|on|required?)$/i.test(word)) return {};
  if (/^(false|0|no|off|disabled?)$/i.test(word)) return false;
  if (/^(no|skip)-verify$/i.test(word)) return { rejectUnauthorized: false };
  try {
    const options: unknown = JSON.parse(word);
    if (isObject(options)) return options;
  } catch {
    // The parser's error would repeat the text, which may hold a private key.
  }
  throw new LockUsageError(`${label} must be true, false, or an object of TLS options.`);
}

/** For a parameter that names a file, whose content becomes `part` of the TLS options in the setting `name`. */
export function tlsFile(name: string, part: 'ca' | 'cert' | 'key'): Reader {
  return (value, label) => {
    try {
      return { [name]: { [part]: readFileSync(unquote(textOf(value, label)), 'utf8') } };
    } catch (error) {
      throw new LockUsageError(`${label} names no file that can be read (${codeOf(error)}).`);
    }
  };
}

const HANDSHAKE_FAILED = /SSL|TLS|EPROTO|ECONNRESET|secure connection|certificate/i;
const PLAIN_TEXT_REFUSED =
  /no encryption|insecure transport|SSL|TLS|ECONNRESET|Access denied|HPE_|socket hang up/i;

/** Adds to a failure to connect that TLS may be its cause, since clients rarely say so. */
export function withTlsAdvice(failure: unknown, usesTls: boolean, howToAsk: string): Error {
  const error = toError(failure);
  const suspect = usesTls ? HANDSHAKE_FAILED : PLAIN_TEXT_REFUSED;
  if (!suspect.test(`${codeOf(error)} ${error.message}`)) return error;
  const advice = usesTls
    ? "TLS is on: check that this port speaks TLS, and that the server's certificate is trusted"
    : `TLS is off: if the server needs it, ${howToAsk}`;
  const { code, errno } = error as NodeJS.ErrnoException;
  return Object.assign(new Error(`${error.message.trim()} (${advice})`), { code, errno });
}

function codeOf(error: unknown): string {
  return (error as NodeJS.ErrnoException).code ?? '';
}
