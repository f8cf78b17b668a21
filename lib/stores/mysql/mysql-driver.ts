import type { Duplex } from 'node:stream';
import mysql, { type ConnectionOptions, type QueryError } from 'mysql2';
import { withTlsAdvice } from '../../settings/tls.js';
import type { Driver, Rows } from '../sql/dialect.js';

const OWN_OPTIONS = {
  multipleStatements: true,
  rowsAsArray: true,
  supportBigNumbers: true,
  bigNumberStrings: true,
  trace: false,
} satisfies ConnectionOptions;
const DEADLOCK_RETRIES = 3;

export function openMysql(options: ConnectionOptions, onLost: (error: Error) => void): Driver {
  const connection = mysql.createConnection({ ...options, ...OWN_OPTIONS });
  let connected = false;
  const explain = (error: Error): Error =>
    connected ? error : withTlsAdvice(error, Boolean(options.ssl), 'add ssl-mode=VERIFY_IDENTITY to the URL');
  connection.once('connect', () => (connected = true));
  connection.on('error', (error: Error) => onLost(explain(error)));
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
    id: () => connection.threadId,
    run,
    destroy() {
      connection.end(() => undefined);
      connection.destroy();
      // `destroy` only half-closes, and would wait for a silent server for ever.
      (connection as unknown as { stream: Duplex }).stream.destroy();
    },
  };
}
