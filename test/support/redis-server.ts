import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { freePort, startProcess } from './server-process.js';
import { takeSpareServer } from './spare-server.js';
import { sleep } from './wait.js';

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
  private process: Omit<ReturnType<typeof takeSpareServer>, 'port'>;

  private constructor(private readonly launch: Launch) {}

  /** A server that grants locks at once. Without arguments it is usually one that is already old enough. */
  static async start(...args: string[]) {
    const spare = args.length === 0 && takeSpareServer();
    const server = spare
      ? Object.assign(new RedisServer({}), { port: spare.port, process: spare }).withClient()
      : await RedisServer.launch({ args });
    await server.pastGrace();
    return server;
  }

  /** A server that has only just started. */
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
    return server.withClient();
  }

  private withClient() {
    this.client = new Redis(this.url, { lazyConnect: true, retryStrategy: () => 20, disconnectTimeout: 0 });
    this.client.on('error', () => undefined);
    return this;
  }

  /** Waits until INFO shows an uptime at which a new process takes locks at once. */
  pastGrace(seconds = 3) {
    return sleep(Math.max((Math.floor(this.process.startedAt / 1000) + seconds) * 1000 - Date.now(), 0));
  }

  get url() {
    return `redis://127.0.0.1:${this.port}`;
  }

  get running() {
    return this.process.running();
  }

  private get configFile() {
    return join(this.directory, 'redis.conf');
  }

  signal(signal: NodeJS.Signals) {
    this.process.signal(signal);
  }

  kill() {
    return this.process.stop();
  }

  /** Starts it again on the same port. It is empty unless its arguments make it persist. */
  async resume(...moreArgs: string[]) {
    const { args = [], config, program = process.env.REDIS_SERVER } = this.launch;
    const place = ['--port', String(this.port), '--bind', '127.0.0.1', '--dir', this.directory];
    const all = args.includes('--sentinel') ? [...args, ...place] : [...place, '--save', '', ...args];
    const { child, stop } = await startProcess(
      program,
      [...(config === undefined ? [] : [this.configFile]), ...all, ...moreArgs],
      /Ready to accept connections|Sentinel ID is/i,
    );
    this.process = {
      startedAt: Date.now(),
      running: () => child.exitCode === null && child.signalCode === null,
      signal: (signal) => child.kill(signal),
      stop,
    };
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
