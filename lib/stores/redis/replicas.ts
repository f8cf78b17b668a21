import type { Redis } from 'ioredis';
import { now } from '../../support/clock.js';
import { StoreError } from '../store.js';
import type { ClockMark } from './clock-mark.js';
import { isWithheld } from './failures.js';
import type { Link } from './link.js';
import type { Authority, PrimaryCheck } from './primary-check.js';
import type { ServerFacts } from './server-facts.js';

/** A write may sit through the WAIT before it and then its own, and both must fit in the store timeout. */
export const WAIT_TIMEOUT = 700;
/** The first count delays the first call. */
const FIRST_WAIT_TIMEOUT = 150;
/**
 * A replica that has stopped confirming is still waited for this long. To a primary that is being replaced, its
 * replicas seem to stop, and what it granted without them would be unknown to its successor.
 */
const LINGER = 3000;
const MORE_THAN_ANY = 1000;

export interface ReplicaSettings {
  /** The user's number, in place of the count. */
  readonly fixed: number | undefined;
  readonly authority: Authority;
  /** A connection for counting, since WAIT blocks the one that it is sent on. */
  readonly link: Link;
  readonly mark: ClockMark;
  readonly check: PrimaryCheck;
}

/**
 * Knows how many replicas must have a write before it counts, and waits for them. It counts them every second with a
 * write and a WAIT, so one that is frozen, lagging or loading is left out.
 */
export class Replicas {
  private required: number;
  /** The most that this server is known to have had. */
  private most = 0;
  /** 1 while some replica with data is connected: the last replica is waited for even if it is silent. */
  private least = 0;
  private lastCount = 0;
  private shortSince: number | undefined;
  private canWait = true;
  private counting = false;

  constructor(private readonly settings: ReplicaSettings) {
    this.required = settings.fixed ?? 0;
  }

  /** Whether a write counts only after `confirm`. */
  get mustConfirm(): boolean {
    return this.required > 0 || this.someAreLost;
  }

  /** Counts on a new connection, before anything else uses it. `isNewServer`: it is surely not the last one. */
  async begin(client: Redis, facts: ServerFacts | undefined, isNewServer: boolean): Promise<void> {
    this.canWait = true;
    if (isNewServer) [this.required, this.most] = [this.settings.fixed ?? 0, 0];
    const replicas = facts?.replicas;
    // INFO alone is quicker, and right about a replica that has data and reports in.
    const healthy = replicas?.filter(({ hasData, silentFor }) => hasData && silentFor <= 1).length ?? 0;
    const answering = healthy === replicas?.length ? 0 : await this.count(client, facts, FIRST_WAIT_TIMEOUT);
    this.learn(facts, Math.max(healthy, answering), now());
  }

  /** Counts again. Called every second. */
  async update(facts: ServerFacts | undefined): Promise<void> {
    if (this.someAreLost) void this.settings.check.ask();
    const present = facts ? facts.replicas.length > 0 : this.canWait;
    if (!present) return this.learn(facts, 0, now());
    if (this.counting) return;
    this.counting = true;
    try {
      const client = await this.settings.link.open();
      const startedAt = now();
      this.learn(facts, await this.count(client, facts, WAIT_TIMEOUT), startedAt);
    } finally {
      this.counting = false;
    }
  }

  /** Resolves once all that `client` has written counts. It sends WAIT at once, behind those writes. */
  async confirm(client: Redis): Promise<void> {
    const wanted = this.required;
    if (wanted > 0) {
      const startedAt = now();
      const count = await this.wait(client, wanted, WAIT_TIMEOUT);
      // Only a shortfall is news. If the scripts wrote nothing, even a frozen replica may have been counted.
      if (count < wanted) this.record(count, startedAt);
      if (count < Math.min(wanted, this.required)) throw this.shortfall(count);
    }
    if (this.someAreLost) await this.settings.check.expectPrimary();
  }

  /** Rejects if writes cannot count, unless that ends by itself when a replica is no longer waited for. */
  async ping(): Promise<void> {
    if (this.lastCount < Math.min(this.required, this.settings.fixed ?? this.least)) {
      throw this.shortfall(this.lastCount);
    }
    if (this.someAreLost) await this.settings.check.expectPrimary();
  }

  private get someAreLost(): boolean {
    return this.required < this.most && this.canWait && this.settings.fixed === undefined;
  }

  private count(client: Redis, facts: ServerFacts | undefined, timeout: number): Promise<number> {
    // A server that has shown no replica gets no write.
    if (facts || this.most > 0 || this.lastCount > 0) this.settings.mark.write(client);
    return this.canWait
      ? this.wait(client, facts?.replicas.length ?? MORE_THAN_ANY, timeout)
      : Promise.resolve(0);
  }

  private async wait(client: Redis, wanted: number, timeout: number): Promise<number> {
    try {
      return await client.wait(wanted, timeout);
    } catch (error) {
      if (!isWithheld(error)) throw error;
      this.canWait = false;
      this.required = this.settings.fixed ?? 0;
      return 0;
    }
  }

  private learn(facts: ServerFacts | undefined, count: number, since: number): void {
    this.least = facts?.replicas.some(({ hasData }) => hasData) ? 1 : 0;
    this.most = Math.max(this.most, this.settings.authority.knownReplicas(), facts?.hasHadReplicas ? 1 : 0);
    this.record(count, since);
  }

  /** `count` replicas have confirmed a write that was sent at `since`. */
  private record(count: number, since: number): void {
    this.lastCount = count;
    if (this.settings.fixed !== undefined || !this.canWait) return;
    const available = Math.max(count, this.least);
    if (available < this.required) {
      if (now() - (this.shortSince ??= since) < LINGER) return;
      this.settings.check.forget();
    }
    this.shortSince = undefined;
    this.required = available;
    this.most = Math.max(this.most, available);
  }

  private shortfall(count: number): StoreError {
    return this.canWait
      ? new StoreError(`only ${count} of ${this.required} replicas confirmed the write in time`, {})
      : new StoreError('The replicas option needs WAIT, which this server does not allow.', {
          permanent: true,
        });
  }
}
