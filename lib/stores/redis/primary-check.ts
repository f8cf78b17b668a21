import type { Redis } from 'ioredis';
import { now } from '../../support/clock.js';
import { StoreError } from '../store.js';
import type { ClientSource } from './client-factory.js';
import { socketOf } from './ioredis-internals.js';
import { type Link, withConnection } from './link.js';
import { ServerFacts } from './server-facts.js';

/** The answer is renewed every second while it is needed. */
const VALID_FOR = 2000;

/** Who decides which server is the primary: the Sentinels, the Cluster, or whatever is behind an address. */
export interface Authority {
  /** How many replicas it knows the primary to have had. A new process has no other way to tell. */
  knownReplicas(): number;
  /** Whether the server behind `client` is still the primary. `run` is its `run_id`, if it shows one. */
  confirms(client: Redis, run: string | undefined, signal: AbortSignal): Promise<boolean>;
}

/** Behind a bare address, the primary is the server that a new connection reaches. That resolves the name again. */
export function addressAuthority(clients: ClientSource): Authority {
  return {
    knownReplicas: () => 0,
    async confirms(client, run, signal) {
      const isSame = async (other: Redis): Promise<boolean> =>
        run === undefined
          ? socketOf(other)?.remoteAddress === socketOf(client)?.remoteAddress
          : (await ServerFacts.read(other))?.run === run;
      const same = await withConnection(clients, isSame, signal);
      if (!same) client.disconnect();
      return same;
    },
  };
}

/** A primary that has lost replicas may be cut off, while one of them takes its place. This asks whether it is. */
export class PrimaryCheck {
  private answer: { client: Redis; confirmed: boolean; at: number } | undefined;
  private asking: Promise<void> | undefined;
  private readonly closing = new AbortController();

  constructor(
    private readonly authority: Authority,
    private readonly link: Link,
    private readonly run: () => string | undefined,
  ) {}

  /** Rejects unless the server has just been confirmed as the primary. */
  async expectPrimary(): Promise<void> {
    const { answer } = this;
    if (!answer || answer.client !== this.link.ready || now() - answer.at > VALID_FOR) await this.ask();
    if (this.answer?.confirmed && this.answer.client === this.link.ready) return;
    throw new StoreError('Redis has lost replicas, and could not be confirmed to be still the primary', {});
  }

  ask(): Promise<void> {
    const client = this.link.ready;
    if (!client) return Promise.resolve();
    return (this.asking ??= this.authority
      .confirms(client, this.run(), this.closing.signal)
      .catch(() => false)
      .then((confirmed) => {
        this.answer = { client, confirmed, at: now() };
        this.asking = undefined;
      }));
  }

  /** More replicas are gone, so the last answer says nothing. */
  forget(): void {
    this.answer = undefined;
  }

  close(): void {
    this.closing.abort();
  }
}
