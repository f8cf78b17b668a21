import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

/** One direction of a connection. As in TCP, what is held up arrives later and in order, the end included. */
class Pipe {
  private readonly queue: { chunk: Buffer | null; at: number }[] = [];
  private timer: NodeJS.Timeout;

  constructor(
    private readonly to: Socket,
    private readonly delay: () => number,
  ) {}

  push(chunk: Buffer | null) {
    this.queue.push({ chunk, at: performance.now() });
    this.flow();
  }

  flow() {
    clearTimeout(this.timer);
    while (this.queue.length > 0 && !this.to.destroyed) {
      const wait = this.queue[0].at + this.delay() - performance.now();
      if (wait === Infinity) return;
      if (wait > 0) return void (this.timer = setTimeout(() => this.flow(), wait).unref());
      const { chunk } = this.queue.shift();
      if (chunk) this.to.write(chunk);
      else this.to.destroySoon();
    }
  }
}

/** One client's connection through a `FaultProxy`. */
export class ProxiedConnection {
  /** The first 64 KiB that the client sent, by which to tell connections apart. */
  sent = '';
  private ownDelay = 0;
  private onReply: (() => void) | undefined;
  private readonly pipes: Pipe[];

  constructor(
    private readonly client: Socket,
    private readonly server: Socket,
    proxy: FaultProxy,
  ) {
    const delay = () => Math.max(this.ownDelay, proxy.delayOf(this));
    const [up, down] = (this.pipes = [new Pipe(server, delay), new Pipe(client, delay)]);
    client.on('data', (chunk: Buffer) => {
      if (this.sent.length < 65_536) this.sent += chunk.toString('latin1');
      proxy.onRequest?.(chunk.toString('latin1'));
      this.onReply ??= proxy.trapFor(chunk);
      up.push(chunk);
    });
    server.on('data', (chunk: Buffer) => {
      if (!this.onReply) return down.push(chunk);
      this.cut();
      this.onReply();
    });
    client.on('close', () => up.push(null));
    server.on('close', () => down.push(null));
    for (const socket of [client, server]) {
      socket.on('error', () => undefined);
      socket.on('close', () => client.destroyed && server.destroyed && proxy.connections.delete(this));
    }
  }

  get isSubscriber() {
    return /\r\nsubscribe\r\n/i.test(this.sent);
  }

  get open() {
    return !this.client.destroyed;
  }

  cut() {
    this.client.destroy();
    this.server.destroy();
  }

  /** Holds data up by `ms` in each direction. */
  delay(ms: number) {
    this.ownDelay = ms;
    for (const pipe of this.pipes) pipe.flow();
  }

  silence() {
    this.delay(Infinity);
  }

  heal() {
    this.delay(0);
  }
}

type Filter = (connection: ProxiedConnection) => boolean;

/** A TCP proxy between two loopback ports that fails on request. Faults last until `heal()`, also for new connections. */
export class FaultProxy {
  port: number;
  readonly connections = new Set<ProxiedConnection>();
  /** How many connections it has been asked for. */
  accepted = 0;
  /** Sees each packet that a client sends. */
  onRequest: ((text: string) => void) | undefined;
  private refusing = false;
  private delays: { ms: number; filter: Filter }[] = [];
  private traps: { request: RegExp; sprung: () => void }[] = [];
  private readonly listener = createServer({ noDelay: true }, (client) => this.accept(client));

  private constructor(public targetPort: number) {}

  /** `targetPort` may be set, or changed, later. */
  static async start(targetPort?: number) {
    const proxy = new FaultProxy(targetPort);
    await once(proxy.listener.listen(0, '127.0.0.1'), 'listening');
    proxy.port = (proxy.listener.address() as AddressInfo).port;
    return proxy;
  }

  get url() {
    return `redis://127.0.0.1:${this.port}`;
  }

  /** Closes the present connections. New ones work. */
  cut() {
    for (const connection of this.connections) connection.cut();
  }

  /** Closes the present connections, and each new one at once. */
  refuse() {
    this.refusing = true;
    this.cut();
  }

  /** Holds data up by `ms` in each direction. */
  delay(ms: number, filter: Filter = () => true) {
    this.delays.push({ ms, filter });
  }

  /** Passes nothing on and closes nothing. What was sent meanwhile arrives on `heal()`; `cut()` first to lose it. */
  silence(filter?: Filter) {
    this.delay(Infinity, filter);
  }

  /** Lets the next matching request through, and cuts its connection in place of the reply. Resolves then. */
  loseReply(request = /evalsha/i) {
    return new Promise<void>((sprung) => this.traps.push({ request, sprung }));
  }

  heal() {
    this.refusing = false;
    this.delays = [];
    this.traps = [];
    for (const connection of this.connections) connection.heal();
  }

  async stop() {
    this.refuse();
    await new Promise((resolve) => this.listener.close(resolve));
  }

  delayOf(connection: ProxiedConnection) {
    return this.delays.reduce((most, { ms, filter }) => (filter(connection) ? Math.max(most, ms) : most), 0);
  }

  trapFor(chunk: Buffer) {
    const index = this.traps.findIndex(({ request }) => request.test(chunk.toString('latin1')));
    return index < 0 ? undefined : this.traps.splice(index, 1)[0].sprung;
  }

  private accept(client: Socket) {
    this.accepted++;
    if (this.refusing || !this.targetPort) return void client.destroy();
    const server = connect({ host: '127.0.0.1', port: this.targetPort, noDelay: true });
    this.connections.add(new ProxiedConnection(client, server, this));
  }
}
