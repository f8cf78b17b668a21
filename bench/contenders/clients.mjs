import { Cluster, Redis } from 'ioredis';

/** A client for the target's first server, or for its Cluster. */
export function connect({ urls, cluster }, options = {}) {
  return cluster ? new Cluster(urls, options) : new Redis(urls[0], options);
}

/** Clients for every server that locks are asked of, by whether they pipeline automatically. */
export function lockClients(target) {
  const open = (enableAutoPipelining) =>
    target.redlock
      ? target.urls.map((url) => new Redis(url, { enableAutoPipelining }))
      : [connect(target, { enableAutoPipelining })];
  return { on: open(true), off: open(false) };
}
