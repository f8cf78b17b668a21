import { clearInterval, clearTimeout, setInterval, setTimeout } from 'node:timers';
import type { Redis } from 'ioredis';
import { now } from '../../support/clock.js';
import { STORE_TIMEOUT } from '../protocol.js';
import { StoreError } from '../store.js';
import type { ClientFactory } from './client-factory.js';
import { explain } from './failures.js';

/** Silence is counted in ticks, not by the clock, so that a blocked event loop is not taken for a dead server. */
const TICK = 100;
const HEARTBEAT_TICKS = 10;
/** Short enough that an operation can be sent again before the engine gives up on it. */
const PATIENCE = 1500;
const LEAST_PATIENCE = 300;
const RETRY_STEP = 50;
const SLOWEST_RETRY = 250;
const RETRY_AFTER_REFUSAL = 1000;

export interface LinkHooks {
  /** Runs on each new connection before anything else is sent. If it rejects, the attempt has failed. */
  prepare?(client: Redis): Promise<unknown>;
  /** Sends something every second, so that a dead connection is noticed while idle. PING by default. */
  heartbeat?(client: Redis): Promise<unknown>;
  /** See `ClientFactory.create`. */
  watchFailover?: boolean;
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
  private haste = { patience: PATIENCE, until: 0 };
  private handshakeTime = 0;
  private closed = false;

  constructor(
    private readonly clients: ClientFactory,
    private readonly hooks: LinkHooks = {},
  ) {}

  /** The client once it is ready. Rejects, as untouched, if this attempt fails or the last one just has. */
  open(): Promise<Redis> {
    if (this.closed) return Promise.reject(new StoreError('the connection is closed', { untouched: true }));
    if (!this.opening) this.connect();
    return this.opening as Promise<Redis>;
  }

  /** Opens it with nobody waiting. */
  start(): void {
    this.open().catch(() => undefined);
  }

  /** A lease this short is being renewed: give up on a silent connection while there is time to use another. */
  hurry(lease: number): void {
    const patience = Math.max(lease / 4, LEAST_PATIENCE, 2 * this.handshakeTime);
    if (patience <= this.patience()) this.haste = { patience, until: now() + lease };
  }

  /** Replaces the connection, if `client` is still the one in use. */
  drop(client = this.client, reason: unknown = new Error('the connection to Redis was replaced')): void {
    if (!client || client !== this.client) return;
    const failure = explain(reason, true);
    const wasReady = this.ready !== undefined;
    this.ready = this.client = undefined;
    this.failed = wasReady ? undefined : client;
    clearInterval(this.ticker);
    client.disconnect();
    if (wasReady) this.expectClient();
    else this.fail(failure);
    this.reconnect(failure.permanent && !wasReady);
  }

  /** Resolves when the socket is gone. */
  async close(): Promise<void> {
    const socket = this.client?.stream;
    this.closed = true;
    clearTimeout(this.retry);
    this.drop();
    this.fail(new StoreError('the connection is closed', { untouched: true }));
    if (socket && !socket.closed) await new Promise((resolve) => socket.once('close', resolve));
  }

  private reconnect(refused: boolean): void {
    if (this.closed) return;
    const delay = refused ? RETRY_AFTER_REFUSAL : Math.min(this.setbacks++ * RETRY_STEP, SLOWEST_RETRY);
    this.retry = setTimeout(() => this.connect(), delay);
  }

  private expectClient(): void {
    this.opening = new Promise((resolve, reject) => (this.settle = { resolve, reject }));
    this.opening.catch(() => undefined);
  }

  private fail(failure: StoreError): void {
    this.settle?.reject(failure);
    this.settle = undefined;
  }

  private connect(): void {
    if (!this.settle) this.expectClient();
    let client: Redis;
    try {
      client = this.client = this.clients.create(this.hooks.watchFailover ?? false, this.failed);
    } catch (error) {
      // It runs functions from the user's options, such as natMap.
      this.fail(explain(error, true));
      return this.reconnect(true);
    }
    client.on('error', (error: Error) => this.drop(client, error));
    client.once('end', () => this.drop(client, new Error('Redis closed the connection')));
    this.watch(client);
    this.handshake(client).catch((error: unknown) => this.drop(client, error));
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

  private patience(): number {
    return now() < this.haste.until ? this.haste.patience : PATIENCE;
  }

  private watch(client: Redis): void {
    let ticks = 0;
    let silence = 0;
    let bytesRead = 0;
    this.ticker = setInterval(() => {
      const read = (client.stream as Redis['stream'] | undefined)?.bytesRead ?? 0;
      const expecting = !this.ready || client.commandQueue.length > 0;
      silence = expecting && read === bytesRead ? silence + TICK : 0;
      bytesRead = read;
      if (silence > (this.ready ? this.patience() : STORE_TIMEOUT - 2 * TICK)) {
        this.drop(client, new Error('Redis does not answer'));
      } else if (this.ready && ++ticks % HEARTBEAT_TICKS === 0) {
        this.setbacks = 0;
        (this.hooks.heartbeat?.(client) ?? client.ping()).catch(() => undefined);
      }
    }, TICK).unref();
  }
}
