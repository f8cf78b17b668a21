import { FaultProxy } from './fault-proxy.js';
import { RedisServer } from './redis-server.js';

// A replica counts as being in step once it has acknowledged something, if only a ping.
const FAST_SYNC = ['--repl-diskless-sync-delay', '0', '--repl-ping-replica-period', '1'];

/**
 * A server in a topology. Behind proxies, lock clients reach it through `proxy` and other servers through
 * `peerProxy`, so either side can be cut off alone. `server.client` always goes straight to it.
 */
export class RedisNode {
  server: RedisServer;
  proxy?: FaultProxy;
  peerProxy?: FaultProxy;
  /** For the Cluster bus. */
  busProxy?: FaultProxy;

  static async start(
    { proxied, ...launch }: { proxied?: boolean; program?: string; config?: string },
    args: (node: RedisNode) => string[] | Promise<string[]>,
  ) {
    const node = new RedisNode();
    if (proxied) [node.proxy, node.peerProxy] = await Promise.all([FaultProxy.start(), FaultProxy.start()]);
    const announce = proxied ? ['--replica-announce-port', String(node.peerProxy.port)] : [];
    // `args` may have picked a port that another process has taken since.
    while (!node.server) {
      const all = [...FAST_SYNC, ...announce, ...(await args(node))];
      node.server = await RedisServer.launch({ ...launch, args: all }).catch((error) =>
        /Address already in use|port number too high/.test(error.message) ? undefined : Promise.reject(error),
      );
    }
    if (proxied) node.proxy.targetPort = node.peerProxy.targetPort = node.server.port;
    return node;
  }

  /** Where lock clients connect. */
  get port() {
    return (this.proxy ?? this.server).port;
  }

  /** The port by which other servers know it. */
  get peerPort() {
    return (this.peerProxy ?? this.server).port;
  }

  get client() {
    return this.server.client;
  }

  get proxies() {
    return [this.proxy, this.peerProxy, this.busProxy].filter(Boolean);
  }

  /** The fields of INFO. None if the server is down or frozen. */
  async info(): Promise<Record<string, string>> {
    if (!this.server.running) return {};
    const late = new Promise<string>((resolve) => setTimeout(resolve, 1000, '').unref());
    const text = await Promise.race([this.client.info().catch(() => ''), late]);
    return Object.fromEntries([...text.matchAll(/^(\w+):(.*?)\r$/gm)].map((match) => match.slice(1)));
  }

  async stop() {
    await Promise.all([this.server.stop(), ...this.proxies.map((proxy) => proxy.stop())]);
  }
}
