import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { freePort, startProcess } from './server-process.js';

/** A real Redis on a free loopback port, with a client for looking into it. */
export class RedisServer {
  port: number;
  client: Redis;
  readonly directory = mkdtempSync(join(tmpdir(), 'lock-redis-'));
  private process: Awaited<ReturnType<typeof startProcess>>;

  private constructor(private readonly args: string[]) {}

  static async start(...args: string[]) {
    const server = new RedisServer(args);
    // Another process can take the port between our finding it and Redis binding it.
    for (;;) {
      server.port = await freePort();
      try {
        await server.resume();
        break;
      } catch (error) {
        if (!error.message.includes('Address already in use')) throw error;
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

  signal(signal: NodeJS.Signals) {
    this.process.child.kill(signal);
  }

  kill() {
    return this.process.stop();
  }

  /** Starts it again on the same port. It is empty unless its arguments make it persist. */
  async resume() {
    const args = ['--port', String(this.port), '--bind', '127.0.0.1', '--save', '', '--dir', this.directory];
    this.process = await startProcess(
      process.env.REDIS_SERVER,
      [...args, ...this.args],
      /Ready to accept connections/i,
    );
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
