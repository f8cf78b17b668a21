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
