import { RedisServer } from '../support/redis-server.js';
import { Replicated, Sharded } from '../support/topologies.js';
import { VendorProxy, type VendorRules } from '../support/vendor-proxy.js';

export const VOLATILE = ['--maxmemory', '100mb', '--maxmemory-policy', 'volatile-lru'];

/** What the vendors' documents say of their services. None of them has been tried for real. */
export const VENDORS = {
  'ElastiCache or Memorystore': { shape: 'replicated', rules: { lacks: ['config'] } },
  'ElastiCache Serverless': {
    shape: 'cluster',
    rules: {
      lacks: ['config', 'wait'],
      noKey: 'ERR Lua scripts without any input keys are not supported',
      notInScripts: { PUBLISH: 'ERR Script attempted to access keys that do not hash to the same slot' },
    },
  },
  'Redis Cloud or Azure Managed Redis': {
    shape: 'single',
    rules: {
      lacks: ['config', 'cluster'],
      hides: ['maxmemory'],
      hashesLastTag: true,
      crossSlot: ([first, ...others]) =>
        `CROSSSLOT Keys in request don't hash to the same slot (first-key='${first}', violating-key='${others.at(-1)}')`,
    },
  },
  'Tair in proxy mode': {
    shape: 'single',
    rules: {
      lacks: ['wait'],
      hides: ['run_id', 'master_replid', 'uptime_in_seconds'],
      noKey: 'ERR for redis cluster, eval/evalsha number of keys can not be negative or zero',
      crossSlot: () => "ERR 'EVALSHA' command keys must in same slot",
    },
  },
} satisfies Record<string, { shape: string; rules: VendorRules }>;

export type Vendor = keyof typeof VENDORS;

/** A real Redis with `volatile-lru` behind the vendor's rules. */
export async function startService(vendor: Vendor, args = VOLATILE) {
  const { shape, rules } = VENDORS[vendor];
  const topology =
    shape === 'single'
      ? undefined
      : await (shape === 'cluster'
          ? Sharded.start({ shards: 1, downAfter: 15_000, args })
          : Replicated.start({ replicas: 1, args }));
  const server = topology?.nodes[0].server ?? (await RedisServer.start(...args));
  const proxy = await VendorProxy.start(server.port, rules);
  if (shape === 'cluster') {
    await server.client.config(
      'SET',
      'cluster-announce-ip',
      '127.0.0.1',
      'cluster-announce-port',
      proxy.port,
    );
  }
  return {
    server,
    proxy,
    url: proxy.url,
    stop: () => Promise.all([proxy.stop(), (topology ?? server).stop()]),
  };
}
