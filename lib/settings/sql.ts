import { LockUsageError } from '../errors.js';
import { readUrls } from './connection-url.js';
import { isObject, type NamedSettings, type Settings } from './named-settings.js';
import { unquote } from './text.js';

/** What differs between the SQL databases in how their settings are written. */
export interface SqlSettingsFormat {
  /** The usual one first. */
  readonly schemes: readonly string[];
  readonly names: NamedSettings;
  /** The message for a source that names no database server. */
  readonly usage: string;
}

export function sqlUsage(store: string, scheme: string): string {
  return (
    `${store} needs a URL such as ${scheme}://user:password@host/database, connection options with a host, or ` +
    'your pool. Check that the environment variable behind it is set.'
  );
}

/** Reads a URL, or options that may include one under the name that any client has for it. */
export function readSqlSettings(source: unknown, format: SqlSettingsFormat): Settings {
  const options: Settings = isObject(source) ? source : { url: source };
  // The options of a pg pool hide their password from a spread.
  const { url, uri, connectionString, password, ...named } = options;
  const urls = [url, uri, connectionString].filter(Boolean).map((each) => readSqlUrl(each, format));
  return format.names.combine(format.names.readOptions({ ...named, password }), ...urls);
}

function readSqlUrl(text: unknown, { schemes, names, usage }: SqlSettingsFormat): Settings {
  const [url, another] =
    typeof text === 'string' ? readUrls(unquote(text).replace(/^jdbc:/i, ''), usage) : [];
  if (!url || !schemes.includes(url.scheme)) throw new LockUsageError(usage);
  if (another) {
    throw new LockUsageError(
      'The URL names several hosts, but locks need the one primary. Give an address that always leads to it, ' +
        `as ${schemes[0]}://user:password@host/database.`,
    );
  }
  const { username: user, password, host, port, path: database } = url;
  const parameters = names.readParameters(url.parameters);
  // A socket is given as a parameter, behind a host that only fills the place.
  const filler = typeof parameters.host === 'string' && parameters.host.startsWith('/');
  return names.combine(
    names.readOptions({ user, password, host: filler ? '' : host, port, database }),
    parameters,
  );
}
