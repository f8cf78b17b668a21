import type { Redis } from 'ioredis';
import type { Inspect, Operation } from '../operations.js';
import { StoreError } from '../store.js';
import type { ClientSource } from './client-factory.js';
import { ClockMark } from './clock-mark.js';
import { isRenewal } from './confirmed-writes.js';
import type { Dialect, ScriptMode } from './dialect.js';
import { Grace } from './grace.js';
import { failAll, type Job, refuseGrants, split } from './job.js';
import type { KeyNames } from './key-names.js';
import { Link, writeTogether } from './link.js';
import type { Authority } from './primary-check.js';
import { expectClusterUp, isClusterNode, PROBES, readFirstFacts, takesSeveralSlots } from './probes.js';
import { Replication } from './replication.js';
import { Script } from './script.js';
import { ServerFacts } from './server-facts.js';
import { Sweeper } from './sweeper.js';

/** A Cluster node serves no keys for this long after it starts. */
const CLUSTER_START = 2000;
/** How many names are tried to find one in a slot of this server. */
const MOST_NAMES = 2000;

/** What is the same for all primaries of one app. */
export interface PrimarySettings {
  readonly dialect: Dialect;
  readonly names: KeyNames;
  /** Starts the name of every key of ours. */
  readonly prefix: string;
  readonly replicas: number | undefined;
  readonly allowEviction: boolean;
}

/** What a primary needs from the connection that it belongs to. */
export interface PrimaryOwner {
  readonly authority: Authority;
  /** Whether a Redis key is in a slot of this server. */
  serves(name: string): boolean;
  /** Writes may have been lost. */
  reset(): void;
  /** The server has turned out to be a Cluster node. Absent if it is known to be one. */
  readonly foundCluster?: () => void;
}

/** The server that takes the writes for some keys: the only one, the one that Sentinel names, or a Cluster shard. */
export class Primary {
  readonly link: Link;
  private readonly script: Script;
  private readonly clustered: boolean;
  private readonly grace = new Grace();
  private readonly mark: ClockMark;
  private readonly replication: Replication;
  private readonly sweeper: Sweeper;
  private everConnected = false;
  private facts: ServerFacts | undefined;
  private evictionRisk: StoreError | undefined;
  private withoutTtl = false;
  /** It is a sharding proxy. Those differ in how they hash, so only operations on one key can share a script. */
  private oneKeyPerScript = false;

  constructor(
    clients: ClientSource,
    private readonly settings: PrimarySettings,
    private readonly owner: PrimaryOwner,
  ) {
    const { dialect, names, replicas: fixed } = settings;
    const { authority } = owner;
    const main = new Link(clients, {
      prepare: (client) => this.prepare(client),
      heartbeat: (client) => this.heartbeat(client),
    });
    this.link = main;
    this.clustered = !owner.foundCluster;
    this.script = new Script(dialect, names, () => this.mode());
    const { script } = this;
    const mark = (this.mark = new ClockMark(
      () => this.ownKey('clock'),
      () => this.withoutTtl,
    ));
    this.replication = new Replication({ clients, main, script, mark, authority, fixed });
    this.sweeper = new Sweeper({
      names,
      client: () => main.ready,
      cursorName: () => this.ownKey('sweep'),
      execute: (job) => (this.clustered ? this.byKey(job) : [job]).forEach((part) => this.execute(part)),
    });
    main.start();
  }

  /** Whether a grant counts as soon as the server has made it, so that a hint is proof of one. */
  get grantsAtOnce(): boolean {
    const { link, replication, grace, evictionRisk } = this;
    return link.ready !== undefined && !replication.replicas.mustConfirm && !grace.active && !evictionRisk;
  }

  mode(): ScriptMode {
    return { clustered: this.clustered, withoutTtl: this.withoutTtl, grantsInHints: this.grantsAtOnce };
  }

  execute(job: Job): void {
    const client = this.link.ready;
    if (!client) {
      this.link.open().then(
        () => this.execute(job),
        (failure: Error) => failAll(job, failure),
      );
      return;
    }
    const admitted = this.mark.raiseFloors(this.admit(job));
    if (admitted.operations.length === 0) return;
    if (!this.oneKeyPerScript) return this.send(client, admitted);
    writeTogether(client, () => this.byKey(admitted).forEach((part) => this.send(client, part)));
  }

  /** Rejects unless a lock could be taken here, now or when the grace is over. */
  async ping(): Promise<void> {
    const client = await this.link.open();
    try {
      if (this.evictionRisk) await this.refresh(client);
      if (this.evictionRisk) throw this.evictionRisk;
      await this.script.run(client, [this.probe()]);
      await this.replication.replicas.ping();
    } catch (error) {
      throw this.script.failure(this.link, client, error);
    }
  }

  /** It stands in for a server that this process knew, and may lack what that one had. */
  takeOver(): void {
    this.grace.beginAfterFault();
    this.owner.reset();
  }

  async close(): Promise<void> {
    this.sweeper.stop();
    await Promise.all([this.link.close(), this.replication.close()]);
  }

  private admit(job: Job): Job {
    if (this.evictionRisk) return refuseGrants(job, this.evictionRisk);
    return this.grace.active ? this.grace.admit(job) : job;
  }

  private send(client: Redis, job: Job): void {
    const { replicas, writes } = this.replication;
    if (replicas.mustConfirm || writes.isBusy) return writes.execute(job);
    for (const operation of job.operations) if (isRenewal(operation)) this.link.hurry(operation.lease);
    this.script.send(this.link, client, job);
  }

  private byKey(job: Job): Job[] {
    return split(job, (operation) => nameOf(operation, this.settings.names)).map(([, part]) => part);
  }

  /** A key about this server, in one of its slots. Every process finds the same name, also after a failover. */
  private ownKey(purpose: string): string | undefined {
    for (let number = 0; number < MOST_NAMES; number++) {
      const name = `${this.settings.prefix}${purpose}:${number}`;
      if (this.owner.serves(name)) return name;
    }
    return undefined;
  }

  /** An operation that changes nothing, on a key of this server if there is one. */
  private probe(): Inspect {
    const { names } = this.settings;
    return PROBES.find((probe) => this.owner.serves(nameOf(probe, names))) ?? (PROBES[0] as Inspect);
  }

  private async prepare(client: Redis): Promise<void> {
    const facts = await readFirstFacts(client);
    if (this.owner.foundCluster && (await isClusterNode(client, facts))) {
      this.owner.foundCluster();
      throw new StoreError('This server has become part of a Cluster.', { untouched: true });
    }
    if (facts?.unfitness) throw facts.unfitness;
    const previous = this.facts;
    this.chooseStoredForm(facts);
    await Promise.all([this.loadScript(client), this.mark.read(client, facts?.run)]);
    const same = facts?.history !== undefined && facts.history === previous?.history;
    await this.replication.begin(client, facts, same);
    this.facts = facts;

    // The grace counts from when holders can reach it, also if it took over before the first connection was made.
    if (this.everConnected ? !same : this.grace.followsFault) this.takeOver();
    else if (!this.everConnected && facts)
      this.grace.join(facts.uptime - (this.clustered ? CLUSTER_START : 0));
    this.everConnected = true;
  }

  /** Loading it first keeps the first batches in order, which a retry after NOSCRIPT does not. */
  private async loadScript(client: Redis): Promise<void> {
    if (this.clustered) await expectClusterUp(client, this.script, this.probe());
    else this.oneKeyPerScript = !(await takesSeveralSlots(client, this.script));
  }

  private async heartbeat(client: Redis): Promise<void> {
    if (this.clustered) {
      expectClusterUp(client, this.script, this.probe()).catch((error) => this.link.drop(client, error));
    }
    await (this.facts ? this.refresh(client) : client.ping());
    if (client === this.link.ready) await this.replication.update(this.facts);
  }

  private async refresh(client: Redis): Promise<void> {
    const facts = await ServerFacts.read(client);
    if (client !== this.link.ready) return;
    // Without INFO, or behind a proxy that has switched servers, all must be checked anew.
    if (!facts || facts.unfitness || facts.run !== this.facts?.run)
      return this.link.drop(client, facts?.unfitness);
    this.facts = facts;
    this.chooseStoredForm(facts);
  }

  /** A server that does not show its policy is treated like most hosted ones, which evict keys that have a TTL. */
  private chooseStoredForm(facts: ServerFacts | undefined): void {
    const { allowEviction, dialect } = this.settings;
    if (allowEviction) return;
    this.evictionRisk = facts?.evictionRisk(!dialect.needsTtl);
    this.withoutTtl = !dialect.needsTtl && facts?.eviction !== 'none';
    if (this.withoutTtl) this.sweeper.start();
  }
}

/** The Redis key that decides where an operation belongs. */
export function nameOf({ type, key }: Operation, names: KeyNames): string {
  return names.name(type === 'advance' ? 'record' : 'lock', key);
}
