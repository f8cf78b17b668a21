import { execFile } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { createConnection } from 'mysql2/promise';
import { freePort, startProcess } from '../../support/server-process.js';
import { findOrInstall } from './install.js';
import { serverFolder } from './server-folder.js';

/** MariaDB, unless MYSQL_FLAVOR=mysql asks for MySQL itself, which Debian does not have. */
const flavor =
  process.env.MYSQL_FLAVOR?.trim().toLowerCase() === 'mysql'
    ? mysqlFlavor(findOrInstall({ name: 'mysqld', conda: ['mysql-server'] }))
    : mariadbFlavor(findOrInstall({ name: 'mariadb-install-db', apt: ['mariadb-server'] }));

function mysqlFlavor(server: string) {
  return { server, init: server, initArgs: ['--initialize-insecure'], args: ['--mysqlx=off'] };
}

function mariadbFlavor(init: string) {
  const server = findOrInstall({ name: 'mariadbd', apt: ['mariadb-server'] });
  return {
    server,
    init,
    initArgs: ['--skip-test-db', '--innodb-log-file-size=8M'],
    args: ['--innodb-log-file-size=8M'],
  };
}

const SET_UP = `CREATE DATABASE IF NOT EXISTS app;
CREATE USER IF NOT EXISTS admin@'%' IDENTIFIED BY 'secret';
GRANT ALL ON *.* TO admin@'%' WITH GRANT OPTION;
`;

/** A real MariaDB or MySQL on a free loopback port. */
export class MysqlServer {
  port: number;
  private readonly folder = serverFolder('mysql');
  private readonly base = ['--no-defaults', `--datadir=${this.path('data')}`, '--skip-name-resolve'];
  private process: Awaited<ReturnType<typeof startProcess>>;

  private constructor(private readonly args: string[]) {}

  static async start(...args: string[]) {
    const server = new MysqlServer(args);
    writeFileSync(server.path('set-up.sql'), SET_UP, { mode: 0o644 });
    await promisify(execFile)(flavor.init, [...server.base, ...flavor.initArgs], server.folder);
    server.port = await freePort();
    await server.resume();
    return server;
  }

  get url() {
    // Without TLS, MySQL's login needs the server's key.
    return `mysql://admin:secret@127.0.0.1:${this.port}/app?allowPublicKeyRetrieval=true`;
  }

  /** Runs a statement on a connection of its own, and gives the rows. */
  async query(text: string) {
    const connection = await createConnection({ uri: this.url, multipleStatements: true });
    try {
      await connection.query('SET autocommit = 1');
      return (await connection.query(text))[0] as Record<string, unknown>[];
    } finally {
      await connection.end();
    }
  }

  /** A crash: the next start recovers from the log. */
  kill() {
    return this.process.stop();
  }

  /** Starts it again, on the same port and data. */
  async resume() {
    const own = [`--port=${this.port}`, '--bind-address=127.0.0.1', `--socket=${this.path('socket')}`];
    const args = [
      ...this.base,
      ...own,
      `--init-file=${this.path('set-up.sql')}`,
      ...flavor.args,
      ...this.args,
    ];
    this.process = await startProcess(flavor.server, args, /ready for connections/, this.folder);
  }

  async stop() {
    await this.kill();
    rmSync(this.folder.cwd, { recursive: true, force: true });
  }

  private path(name: string) {
    return join(this.folder.cwd, name);
  }
}

/** One server for the tests of a file or a `describe`. */
export function useMysql(...args: string[]): () => MysqlServer {
  let server: MysqlServer;
  beforeAll(async () => (server = await MysqlServer.start(...args)), 120_000);
  afterAll(() => server?.stop());
  return () => server;
}
