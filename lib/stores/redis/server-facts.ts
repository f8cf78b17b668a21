import type { Redis } from 'ioredis';
import { StoreError } from '../store.js';
import { isWithheld, TOO_OLD } from './failures.js';

/** Which keys a server may delete to free memory. */
export type Eviction = 'none' | 'with-ttl' | 'any' | 'unknown';

/** A replica, as its primary sees it. */
export interface ReplicaFacts {
  /** It has acknowledged some data. One that is loading its first copy has not. */
  readonly hasData: boolean;
  /** Seconds since the primary heard from it. A healthy replica reports every second. */
  readonly silentFor: number;
}

/** What INFO says about a server. */
export class ServerFacts {
  private constructor(private readonly info: string) {}

  /** Gives nothing if the server will not say. */
  static async read(client: Redis): Promise<ServerFacts | undefined> {
    try {
      return new ServerFacts(await client.info());
    } catch (error) {
      if (isWithheld(error)) return undefined;
      throw error;
    }
  }

  /** Differs for each start of a server. */
  get run(): string | undefined {
    return this.field('run_id');
  }

  /** Changes whenever writes may have been lost: on a restart, and on a promotion. */
  get history(): string | undefined {
    return this.run && `${this.run} ${this.field('master_replid')}`;
  }

  /** The least time for which the server has been running. INFO subtracts whole seconds, so it may give one too many. */
  get uptime(): number {
    return Math.max(Number(this.field('uptime_in_seconds') ?? Infinity) - 1, 0) * 1000;
  }

  get isCluster(): boolean {
    return this.mode === 'cluster';
  }

  get replicas(): ReplicaFacts[] {
    const lines = this.info.matchAll(/^slave\d+:.*state=online,offset=(\d+)(?:,lag=(\d+))?/gm);
    return [...lines].map(([, offset, lag = 0]) => ({ hasData: offset !== '0', silentFor: Number(lag) }));
  }

  /** Redis keeps its backlog for an hour after the last replica has left. */
  get hasHadReplicas(): boolean {
    return this.field('repl_backlog_active') === '1';
  }

  get policy(): string | undefined {
    return this.field('maxmemory_policy');
  }

  /** Hosted services may leave `maxmemory` out, so only an explicit 0 means that there is no limit. */
  get eviction(): Eviction {
    const { policy } = this;
    if (policy === 'noeviction' || this.field('maxmemory') === '0') return 'none';
    if (policy === undefined) return 'unknown';
    return policy.startsWith('volatile-') ? 'with-ttl' : 'any';
  }

  /** Why this server cannot hold locks at all. */
  get unfitness(): StoreError | undefined {
    const version = this.field('redis_version');
    if (this.mode === 'sentinel') {
      return refusal('This server is a Sentinel. Give { sentinels: [{ host, port }], name } as redis.');
    }
    if (version && parseInt(version) < 6) return refusal(`This server is Redis ${version}. ${TOO_OLD}`);
    // Not permanent: in a failover, the address soon leads to the new primary.
    if (this.field('role') !== 'slave') return undefined;
    return new StoreError('This server is a replica, and locks need the primary.', { untouched: true });
  }

  /** Set if the server may delete a lock under its holder, even when locks are stored as safely as they can be. */
  evictionRisk(worksWithoutTtl: boolean): StoreError | undefined {
    const { eviction } = this;
    if (eviction !== 'any' && (eviction !== 'with-ttl' || worksWithoutTtl)) return undefined;
    return refusal(
      `Redis may evict held locks, because its maxmemory-policy is ${this.policy}. Set maxmemory-policy to ` +
        `noeviction${worksWithoutTtl ? ' or volatile-lru' : ''}, use another server for locks, or accept the risk ` +
        'with the store option allowEviction.',
    );
  }

  field(name: string): string | undefined {
    return new RegExp(`^${name}:(\\S+)`, 'm').exec(this.info)?.[1];
  }

  private get mode(): string | undefined {
    return this.field('redis_mode') ?? this.field('server_mode');
  }
}

function refusal(message: string): StoreError {
  return new StoreError(message, { untouched: true, permanent: true });
}
