import { LockUsageError } from '../../errors.js';

const TABLE_NAME = /^(?:([\w$-]{1,63})\.)?([\w$-]{1,63})$/;

/** Reads `name` or `schema.name`. The name is lower-cased, since two spellings must not give two tables. */
export function parseTable(table: unknown = 'distributed_locks'): {
  schema: string | undefined;
  name: string;
} {
  const [, schema, name] = (typeof table === 'string' && TABLE_NAME.exec(table.trim())) || [];
  if (name) return { schema, name: name.toLowerCase() };
  throw new LockUsageError(
    "table must be a name such as 'locks' or 'app.locks', each part of up to 63 letters, digits, _, $ or -.",
  );
}

/** Gives the URL trimmed and its scheme in lower case, if that is one of `schemes`. */
export function parseUrl(text: string, schemes: readonly string[]): string | undefined {
  const url = text.trim().replace(/^\w+/, (scheme) => scheme.toLowerCase());
  const scheme = schemes.find((each) => url.startsWith(`${each}://`) && url.length > each.length + 3);
  // A URL that names a Unix socket may have a user and no host.
  return scheme && URL.canParse(url.replace('@/', '@socket/')) ? url : undefined;
}

/** Does not repeat the source, which may hold a password. */
export function noDatabase(store: string, scheme: string): LockUsageError {
  return new LockUsageError(
    `${store} needs a URL such as ${scheme}://user:password@host/database, connection options with a host, or ` +
      'your pool. Check that the environment variable behind it is set, and that the password is percent-encoded.',
  );
}
