import type { Redis } from 'ioredis';
import { StoreError } from '../store.js';
import type { ClientSource } from './client-factory.js';
import type { ClockMark } from './clock-mark.js';
import { ConfirmedWrites } from './confirmed-writes.js';
import { Link } from './link.js';
import { type Authority, PrimaryCheck } from './primary-check.js';
import { Replicas } from './replicas.js';
import type { Script } from './script.js';
import { ServerFacts } from './server-facts.js';

/** With more, grants seldom find all of them blocked. With fewer, more grants share one WAIT. */
const GRANT_CONNECTIONS = 3;

export interface ReplicationSettings {
  readonly clients: ClientSource;
  readonly main: Link;
  readonly script: Script;
  readonly mark: ClockMark;
  readonly authority: Authority;
  /** The `replicas` option. */
  readonly fixed: number | undefined;
}

/** The connections that a primary with replicas needs besides its main one. They lead to the same server as that. */
export class Replication {
  readonly replicas: Replicas;
  readonly writes: ConfirmedWrites;
  private readonly check: PrimaryCheck;
  private readonly main: Link;
  private readonly grantLinks: Link[];
  private readonly countLink: Link;
  /** The `run_id` of the server behind the main connection. */
  private run: string | undefined;

  constructor({ clients, main, script, mark, authority, fixed }: ReplicationSettings) {
    const afterMain: ClientSource = {
      db: clients.db,
      create: (failed) => main.open().then(() => clients.create(failed)),
    };
    const newLink = (): Link => new Link(afterMain, { prepare: (client) => this.expectSameServer(client) });
    const grantLinks = Array.from({ length: GRANT_CONNECTIONS }, newLink);
    this.main = main;
    this.grantLinks = grantLinks;
    this.countLink = newLink();
    this.check = new PrimaryCheck(authority, main, () => this.run);
    this.replicas = new Replicas({ fixed, authority, link: this.countLink, mark, check: this.check });
    this.writes = new ConfirmedWrites({ main, grantLinks, replicas: this.replicas, mark, script });
  }

  /** The main connection is new. `same`: it surely leads to the same server as the last one. */
  async begin(client: Redis, facts: ServerFacts | undefined, same: boolean): Promise<void> {
    this.run = facts?.run;
    if (!same) {
      // What waits here was admitted for the server before, and may fall within the grace of this one.
      this.writes.failWaiting(new StoreError('the connection to Redis was replaced', { untouched: true }));
      for (const link of [...this.grantLinks, this.countLink]) link.drop();
    }
    await this.replicas.begin(client, facts, !same && this.run !== undefined);
    this.openIfNeeded();
  }

  /** Called every second. */
  async update(facts: ServerFacts | undefined): Promise<void> {
    await this.replicas.update(facts);
    this.openIfNeeded();
  }

  async close(): Promise<void> {
    this.check.close();
    await Promise.all([...this.grantLinks, this.countLink].map((link) => link.close()));
  }

  private openIfNeeded(): void {
    if (this.replicas.mustConfirm) for (const link of this.grantLinks) link.start();
  }

  private async expectSameServer(client: Redis): Promise<void> {
    if (this.run === undefined) return;
    const facts = await ServerFacts.read(client);
    if (facts?.run === this.run && !facts.unfitness) return;
    // The address has moved on, and the main connection has to follow.
    if (this.main.ready) this.main.drop();
    throw new StoreError('Redis has just restarted or failed over', { untouched: true });
  }
}
