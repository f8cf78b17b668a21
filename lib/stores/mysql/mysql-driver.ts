import type { Duplex } from 'node:stream';
import mysql, { type ConnectionOptions, type Pool, type PoolOptions, type QueryError } from 'mysql2';
import type { Pool as PromisePool } from 'mysql2/promise';
import type { Driver, Rows } from '../sql/dialect.js';
import { noDatabase, parseUrl } from '../sql/options.js';

/** A URL, mysql2's connection options, or the app's own pool of either kind, whose settings are copied. */
export type MysqlSource = string | PoolOptions | Pool | PromisePool;

/** Where the server is and how to log in. The app's other settings are about its own queries. */
const COPIED = new Set([
  ...['host', 'port', 'socketPath', 'localAddress', 'stream', 'ssl', 'database', 'connectAttributes'],
  ...['user', 'password', 'password2', 'password3', 'passwordSha1', 'authPlugins', 'authSwitchHandler'],
  ...['insecureAuth', 'enableCleartextPlugin', 'allowPublicKeyRetrieval', 'serverPublicKey'],
]);
const DEADLOCK_RETRIES = 3;

export function connectionOptions(source: MysqlSource): ConnectionOptions {
  const { connectionConfig } = poolOf(source).config as { connectionConfig: object };
  return {
    ...Object.fromEntries(Object.entries(connectionConfig).filter(([name]) => COPIED.has(name))),
    multipleStatements: true,
    rowsAsArray: true,
    supportBigNumbers: true,
    bigNumberStrings: true,
    trace: false,
  };
}

/** By shape, since the pool may come from another copy of mysql2. */
function poolOf(source: MysqlSource): Pool {
  if (typeof source !== 'object')
    return poolOf({ uri: parseUrl(String(source), ['mysql', 'mysql2', 'mariadb']) });
  if ('getConnection' in source) return 'pool' in source ? source.pool : source;
  try {
    if (source.uri || source.host || source.socketPath) {
      // It never connects: it only holds the settings as mysql2 reads them.
      return mysql.createPool({ ...source, connectionLimit: 1, maxIdle: 1 });
    }
  } catch (error) {
    // These repeat the URL, or say nothing of it.
    if (!/URL|URI/.test((error as Error).message)) throw error;
  }
  throw noDatabase('MysqlLockStore', 'mysql');
}

export function openMysql(options: ConnectionOptions, onLost: (error: Error) => void): Driver {
  const connection = mysql.createConnection(options);
  connection.on('error', onLost);
  const promises = connection.promise();

  async function run(script: string, retries = DEADLOCK_RETRIES): Promise<Rows[]> {
    try {
      // A statement more, so that the result is a list even for one.
      const [results] = await promises.query(`${script}; DO 0`);
      return (results as unknown[]).filter((each): each is Rows => Array.isArray(each));
    } catch (error) {
      // InnoDB turns the lock on a row that it purges into one on a gap, which no order of locking avoids.
      if ((error as QueryError).code !== 'ER_LOCK_DEADLOCK') throw error;
      // Only a script that starts its own transaction was undone with nothing before it.
      if (retries === 0 || !script.startsWith('START')) throw error;
      return run(script, retries - 1);
    }
  }

  return {
    connect: () => promises.connect(),
    run,
    destroy() {
      connection.end(() => undefined);
      connection.destroy();
      // `destroy` only half-closes, and would wait for a silent server for ever.
      (connection as unknown as { stream: Duplex }).stream.destroy();
    },
  };
}
