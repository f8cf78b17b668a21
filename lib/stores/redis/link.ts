import { clearInterval, clearTimeout, setImmediate, setInterval, setTimeout } from 'node:timers';
import type { Redis } from 'ioredis';
import { now } from '../../support/clock.js';
import { STORE_TIMEOUT } from '../protocol.js';
import { StoreError } from '../store.js';
import type { ClientSource } from './client-factory.js';
import { CLOSED, explain, SILENT, withTlsAdvice } from './failures.js';
import { awaitsReply, socketOf } from './ioredis-internals.js';

/** A late tick counts for two at most, so that a blocked event loop is not taken for a silent server. */
const TICK = 100;
const HEARTBEAT_TICKS = 10;
/** Short enough that an operation can be sent again before the engine gives up on it. */
const SILENCE_LIMIT = 1500;
const SHORTEST_SILENCE_LIMIT = 300;
/** As long as it can be, if waiting calls are to hear why connecting failed. */
const HANDSHAKE_SILENCE_LIMIT = STORE_TIMEOUT - 3 * TICK;
const RETRY_STEP = 50;
const SLOWEST_RETRY = 250;
const RETRY_AFTER_REFUSAL = 1000;

export interface LinkHooks {
  /** Runs on each new connection before anything else is sent. If it rejects, the attempt has failed. */
  prepare?(client: Redis): Promise<unknown>;
  /** Sends something every second, so that a dead connection is noticed while idle. PING by default. */
  heartbeat?(client: Redis): Promise<unknown>;
}

/** One connection to one server. Once opened, it is replaced whenever it ends or goes silent, until `close`. */
export class Link {
  /** The client, while it is ready for commands. */
  ready: Redis | undefined;
  private client: Redis | undefined;
  private failed: Redis | undefined;
  private opening: Promise<Redis> | undefined;
  private settle: { resolve(client: Redis): void; reject(failure: Error): void } | undefined;
  private ticker: NodeJS.Timeout | undefined;
  private retry: NodeJS.Timeout | undefined;
  /** Connections in a row that did not last until a heartbeat. */
  private setbacks = 0;
  private hurried = { limit: SILENCE_LIMIT, until: 0 };
  /** How long the last connection took to get ready. Unset until one has. */
  private handshakeTime: number | undefined;
  private closed = false;

  constructor(
    private readonly clients: ClientSource,
    private readonly hooks: LinkHooks = {},
  ) {}

  /** The client once it is ready. Rejects, as untouched, if this attempt fails or the last one just has. */
  open(): Promise<Redis> {
    if (this.closed) return Promise.reject(closedError());
    if (!this.opening) void this.connect();
    return this.opening as Promise<Redis>;
  }

  /** Opens it with nobody waiting. */
  start(): void {
    this.open().catch(() => undefined);
  }

  /**
   * A lease this short is being renewed: give up on a silent connection while there is time to use another.
   * A command on this connection may rightly take as long as `blocksFor`.
   */
  hurry(lease: number, blocksFor = 0): void {
    const limit = Math.max(lease / 4, SHORTEST_SILENCE_LIMIT, blocksFor + 2 * (this.handshakeTime ?? 0));
    if (limit <= this.silenceLimit()) this.hurried = { limit, until: now() + lease };
  }

  /** Replaces the connection, if `client` is still the one in use. */
  drop(client = this.client, reason: unknown = new Error('the connection to Redis was replaced')): void {
    if (!client || client !== this.client) return;
    const wasReady = this.ready !== undefined;
    const cause = explain(reason, true);
    // Once a connection has worked, the TLS setting is known to be right.
    const failure = this.handshakeTime === undefined ? withTlsAdvice(cause, client) : cause;
    this.ready = this.client = undefined;
    this.failed = wasReady ? undefined : client;
    clearInterval(this.ticker);
    disconnect(client);
    if (wasReady) this.expectClient();
    else this.fail(failure);
    this.reconnect(failure.permanent && !wasReady);
  }

  /** Resolves when the socket is gone. */
  async close(): Promise<void> {
    const socket = this.client && socketOf(this.client);
    this.closed = true;
    clearTimeout(this.retry);
    this.drop();
    this.fail(closedError());
    if (socket && !socket.closed) await new Promise((resolve) => socket.once('close', resolve));
  }

  private reconnect(refused: boolean): void {
    if (this.closed) return;
    const delay = refused ? RETRY_AFTER_REFUSAL : Math.min(this.setbacks++ * RETRY_STEP, SLOWEST_RETRY);
    this.retry = setTimeout(() => void this.connect(), delay);
  }

  private expectClient(): void {
    this.opening = new Promise((resolve, reject) => (this.settle = { resolve, reject }));
    this.opening.catch(() => undefined);
  }

  private fail(failure: StoreError): void {
    this.settle?.reject(failure);
    this.settle = undefined;
  }

  private async connect(): Promise<void> {
    if (!this.settle) this.expectClient();
    let client: Redis;
    try {
      client = await this.clients.create(this.failed);
    } catch (error) {
      const failure = explain(error, true);
      this.fail(failure);
      return this.reconnect(failure.permanent);
    }
    if (this.closed) return;
    this.client = client;
    client.on('error', (error: Error) => this.drop(client, error));
    const ended = (): void => this.drop(client, new Error(CLOSED));
    // A handshake that is under way gets the chance to say at which step it failed.
    client.once('end', () => (this.ready === client ? ended() : setImmediate(ended)));
    this.watch(client);
    await this.handshake(client).catch((error: unknown) => this.drop(client, error));
  }

  private async handshake(client: Redis): Promise<void> {
    const startedAt = now();
    await client.connect();
    if (this.clients.db !== 0) await client.select(this.clients.db);
    await this.hooks.prepare?.(client);
    if (client !== this.client) return;
    this.handshakeTime = now() - startedAt;
    this.settle?.resolve((this.ready = client));
    this.settle = undefined;
  }

  private silenceLimit(): number {
    return now() < this.hurried.until ? this.hurried.limit : SILENCE_LIMIT;
  }

  private watch(client: Redis): void {
    let ticks = 0;
    let silence = 0;
    let bytesRead = 0;
    let lastTick = now();
    this.ticker = setInterval(() => {
      const read = socketOf(client)?.bytesRead ?? 0;
      const expecting = !this.ready || awaitsReply(client);
      const elapsed = Math.min(now() - lastTick, 2 * TICK);
      silence = expecting && read === bytesRead ? silence + elapsed : 0;
      lastTick = now();
      bytesRead = read;
      if (silence > (this.ready ? this.silenceLimit() : HANDSHAKE_SILENCE_LIMIT)) {
        this.drop(client, new Error(SILENT));
      } else if (this.ready && ++ticks % HEARTBEAT_TICKS === 0) {
        this.setbacks = 0;
        (this.hooks.heartbeat?.(client) ?? client.ping()).catch(() => undefined);
      }
    }, TICK).unref();
  }
}

/** Runs `use` on a connection of its own, which is closed afterwards or when `signal` aborts. */
export async function withConnection<T>(
  clients: ClientSource,
  use: (client: Redis) => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  const link = new Link(clients);
  const close = (): void => void link.close();
  if (signal?.aborted) close();
  signal?.addEventListener('abort', close);
  try {
    return await use(await link.open());
  } catch (error) {
    throw explain(error);
  } finally {
    signal?.removeEventListener('abort', close);
    await link.close();
  }
}

/** Sends all that `write` writes to `client` in one packet. */
export function writeTogether<T>(client: Redis, write: () => T): T {
  const socket = socketOf(client);
  socket?.cork();
  try {
    return write();
  } finally {
    socket?.uncork();
  }
}

/**
 * ioredis listens for a socket's first error only. A TLS socket can have a second, such as a refused certificate
 * and then an alert, which would bring the process down.
 */
function disconnect(client: Redis): void {
  const ignoreErrors = (): unknown => socketOf(client)?.on('error', () => undefined);
  // The client may be just about to get its socket.
  if (!ignoreErrors()) setImmediate(ignoreErrors);
  client.disconnect();
}

function closedError(): StoreError {
  return new StoreError('the connection is closed', { untouched: true });
}
