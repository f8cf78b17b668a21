import { execFile } from 'node:child_process';
import { existsSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { Client } from 'pg';
import { freePort, startProcess } from '../../support/server-process.js';
import { findOrInstall } from './install.js';
import { serverFolder } from './server-folder.js';

const VERSIONS = '/usr/lib/postgresql';
const postgres = findOrInstall({
  name: 'postgres',
  folders: () =>
    (existsSync(VERSIONS) ? readdirSync(VERSIONS) : []).map((each) => join(VERSIONS, each, 'bin')),
  apt: ['postgresql'],
  conda: ['postgresql'],
});

/** A real PostgreSQL on a free loopback port. `settings` are lines such as 'synchronous_commit=off'. */
export class PostgresServer {
  port: number;
  private readonly folder = serverFolder('postgres');
  private process: Awaited<ReturnType<typeof startProcess>>;

  private constructor(private readonly settings: string[]) {}

  static async start(...settings: string[]) {
    const server = new PostgresServer(settings);
    writeFileSync(join(server.folder.cwd, 'password'), 'secret', { mode: 0o644 });
    await promisify(execFile)(
      join(dirname(realpathSync(postgres)), 'initdb'),
      ['-D', 'data', '-U', 'admin', '--pwfile=password', '-A', 'password', '-E', 'UTF8', '--no-locale', '-N'],
      server.folder,
    );
    server.port = await freePort();
    await server.resume();
    return server;
  }

  get url() {
    return `postgres://admin:secret@127.0.0.1:${this.port}/postgres`;
  }

  /** Runs a statement on a connection of its own, and gives the rows. */
  async query(text: string, values?: unknown[]) {
    const client = new Client(this.url);
    await client.connect();
    try {
      return (await client.query(text, values)).rows;
    } finally {
      await client.end();
    }
  }

  /** A crash: nothing is flushed, and the next start recovers from the log. */
  kill() {
    return this.process.stop('SIGQUIT');
  }

  /** Starts it again, on the same port and data. */
  async resume() {
    // A crash of the server alone loses nothing that was written, so the disk need not be waited for.
    const settings = [
      'listen_addresses=127.0.0.1',
      'unix_socket_directories=',
      'fsync=off',
      ...this.settings,
    ];
    this.process = await startProcess(
      postgres,
      ['-D', 'data', '-p', String(this.port), ...settings.flatMap((each) => ['-c', each])],
      /ready to accept connections/,
      this.folder,
    );
  }

  async stop() {
    await this.kill();
    rmSync(this.folder.cwd, { recursive: true, force: true });
  }
}

/** One server for the tests of a file or a `describe`. */
export function usePostgres(...settings: string[]): () => PostgresServer {
  let server: PostgresServer;
  beforeAll(async () => (server = await PostgresServer.start(...settings)));
  afterAll(() => server?.stop());
  return () => server;
}
