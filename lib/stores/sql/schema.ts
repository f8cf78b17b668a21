import { StoreError } from '../store.js';
import type { Dialect } from './dialect.js';
import type { Session, SqlError } from './session.js';

/** Changes nothing, but fails on a read-only server or without one of the rights. */
export function checkStatements(sql: Dialect): string[] {
  const { table } = sql;
  const columns = 'name, version, state, expires_at';
  const none = `WHERE name = ${sql.bytes('00')} AND 1 = 0`;
  return [
    `INSERT INTO ${table} (${columns}) SELECT ${columns} FROM ${table} ${none}`,
    `UPDATE ${table} SET version = 0 ${none}`,
    `DELETE FROM ${table} ${none}`,
  ];
}

/** Runs `check`, and creates the table only if that finds it missing, so that no other case needs the right. */
export async function ensureTable(
  sql: Dialect,
  session: Session,
  check: () => Promise<unknown>,
): Promise<void> {
  const exists = async (): Promise<boolean> => {
    try {
      await check();
      return true;
    } catch (error) {
      if ((error as SqlError).noTable) return false;
      throw error;
    }
  };
  if (await exists()) return;
  const missing = `the table ${sql.table} does not exist`;
  if (sql.createTable === undefined) throw new StoreError(missing, { untouched: true, permanent: true });
  // Losing a race to create it is as good as winning.
  const failure = await session.read([sql.createTable]).then(
    () => undefined,
    (error: SqlError) => error,
  );
  if (await exists()) return;
  const facts = { untouched: true, permanent: failure?.permanent };
  throw new StoreError(`${missing} and could not be created: ${failure?.message}`, facts);
}
