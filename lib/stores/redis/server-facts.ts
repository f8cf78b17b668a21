import type { Redis } from 'ioredis';
import { StoreError } from '../store.js';
import { IS_CLUSTER, isWithheld, TOO_OLD } from './failures.js';

/** A replica that has acknowledged nothing of a stream this long is still loading its copy of the data. */
const LOADING_BACKLOG = 1024 * 1024;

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

  /** The replicas that are connected and have the data. */
  get replicas(): number {
    const young = Number(this.field('master_repl_offset')) < LOADING_BACKLOG;
    const offsets = [...this.info.matchAll(/^slave\d+:.*state=online,offset=(\d+)/gm)];
    return offsets.filter(([, offset]) => young || offset !== '0').length;
  }

  /** Why this server cannot hold locks at all. */
  unfitness(clustered: boolean): StoreError | undefined {
    const version = this.field('redis_version');
    const mode = this.field('redis_mode') ?? this.field('server_mode');
    if (mode === 'sentinel') {
      return refusal('This server is a Sentinel. Give { sentinels: [{ host, port }], name } as redis.');
    }
    if (version && parseInt(version) < 7) return refusal(`This server is Redis ${version}. ${TOO_OLD}`);
    if (mode === 'cluster' && !clustered) return refusal(`This server is part of a Cluster. ${IS_CLUSTER}`);
    // Not permanent: in a failover, the address soon leads to the new primary.
    if (this.field('role') !== 'slave') return undefined;
    return new StoreError('This server is a replica, and locks need the primary.', { untouched: true });
  }

  /** Set if the server may delete a lock under its holder to free memory. */
  get evictionRisk(): StoreError | undefined {
    const policy = this.field('maxmemory_policy') ?? 'noeviction';
    if (policy === 'noeviction' || !Number(this.field('maxmemory'))) return undefined;
    return refusal(
      `Redis may evict held locks, because its maxmemory-policy is ${policy}. Set maxmemory-policy to noeviction, ` +
        'use another server for locks, or accept the risk with new RedisLockStore(redis, { allowEviction: true }).',
    );
  }

  private field(name: string): string | undefined {
    return new RegExp(`^${name}:(\\S+)`, 'm').exec(this.info)?.[1];
  }
}

function refusal(message: string): StoreError {
  return new StoreError(message, { untouched: true, permanent: true });
}
