import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { freePort, startProcess } from './server-process.js';

interface Launch {
  args?: string[];
  /** The text of a configuration file, for a server that rewrites it. */
  config?: string;
  /** The binary. */
  program?: string;
}

/** A real Redis on a free loopback port, with a client for looking into it. */
export class RedisServer {
  port: number;
  client: Redis;
  readonly directory = mkdtempSync(join(tmpdir(), 'lock-redis-'));
  private process: Awaited<ReturnType<typeof startProcess>>;

  private constructor(private readonly launch: Launch) {}

  static start(...args: string[]) {
    return RedisServer.launch({ args });
  }

  static async launch(launch: Launch) {
    const server = new RedisServer(launch);
    if (launch.config !== undefined) writeFileSync(server.configFile, launch.config);
    // Another process can take the port between our finding it and Redis binding it.
    for (;;) {
      server.port = await freePort();
      try {
        await server.resume();
        break;
      } catch (error) {
        if (error.message.includes(`:${server.port}: bind: Address already in use`)) continue;
        rmSync(server.directory, { recursive: true, force: true });
        throw error;
      }
    }
    server.client = new Redis(server.url, {
      lazyConnect: true,
      retryStrategy: () => 20,
      disconnectTimeout: 0,
    });
    server.client.on('error', () => undefined);
    return server;
  }

  get url() {
    return `redis://127.0.0.1:${this.port}`;
  }

  get running() {
    return this.process.child.exitCode === null && this.process.child.signalCode === null;
  }

  private get configFile() {
    return join(this.directory, 'redis.conf');
  }

  signal(signal: NodeJS.Signals) {
    this.process.child.kill(signal);
  }

  kill() {
    return this.process.stop();
  }

  /** Starts it again on the same port. It is empty unless its arguments make it persist. */
  async resume(...moreArgs: string[]) {
    const { args = [], config, program = process.env.REDIS_SERVER } = this.launch;
    const place = ['--port', String(this.port), '--bind', '127.0.0.1', '--dir', this.directory];
    const all = args.includes('--sentinel') ? [...args, ...place] : [...place, '--save', '', ...args];
    this.process = await startProcess(
      program,
      [...(config === undefined ? [] : [this.configFile]), ...all, ...moreArgs],
      /Ready to accept connections|Sentinel ID is/i,
    );
  }

  /** Kills it and starts it again. */
  async restart() {
    await this.kill();
    await this.resume();
  }

  async stop() {
    this.client.disconnect();
    await this.kill();
    rmSync(this.directory, { recursive: true, force: true });
  }
}

/** One server for the tests of a file or a `describe`. */
export function useRedis(...args: string[]): () => RedisServer {
  let server: RedisServer;
  beforeAll(async () => (server = await RedisServer.start(...args)));
  afterAll(() => server.stop());
  return () => server;
}
