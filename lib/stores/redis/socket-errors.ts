import type { Socket } from 'node:net';
import type { Redis } from 'ioredis';

/** The part of ioredis 5 and 6 that opens sockets. No public event comes before a socket's first error. */
interface Connector {
  connect(...args: unknown[]): Promise<Socket>;
}

/**
 * ioredis listens for a socket's first error only. A TLS socket can have a second, such as a refused certificate
 * and then an alert, which would bring the process down. `client` must not have begun to connect.
 */
export function ignoreRepeatedSocketErrors(client: Redis): void {
  const { connector } = client as unknown as { connector: Connector };
  const connect = connector.connect.bind(connector);
  connector.connect = (...args) => {
    const opening = connect(...args);
    // On the side, so that ioredis gets the socket no later, and hears of a failure by itself.
    opening.then(
      (socket) => socket.on('error', () => undefined),
      () => undefined,
    );
    return opening;
  };
}
