import type { Redis } from 'ioredis';
import { now } from '../../support/clock.js';
import type { Operation } from '../operations.js';
import { StoreError } from '../store.js';
import type { ClientFactory } from './client-factory.js';
import { decodeReply } from './codec.js';
import { explain, isDemotion } from './failures.js';
import { Link } from './link.js';
import { ReplicaCensus } from './replica-census.js';
import { ReplicaConfirmer } from './replica-confirmer.js';
import { failAll, isScriptMissing, type Job, partOf, type Script } from './script.js';
import { ServerFacts } from './server-facts.js';

/** How long holders get to put their holds back on a server that may have lost them. */
const GRACE = 2000;

export interface PrimarySettings {
  readonly script: Script;
  readonly replicas: number | undefined;
  readonly allowEviction: boolean;
  /** Writes may have been lost. */
  reset(): void;
}

/** The server that takes the writes for some keys: the only one, the one that Sentinel names, or a Cluster shard. */
export class Primary {
  readonly link: Link;
  private readonly census: ReplicaCensus;
  private readonly confirmer: ReplicaConfirmer;
  private known = false;
  private facts: ServerFacts | undefined;
  private evictionRisk: StoreError | undefined;
  private graceEnd = 0;

  constructor(
    clients: ClientFactory,
    private readonly settings: PrimarySettings,
  ) {
    this.link = new Link(clients, {
      prepare: (client) => this.prepare(client),
      heartbeat: (client) => this.heartbeat(client),
      watchFailover: true,
    });
    // Before it may grant with fewer replicas, Sentinel or DNS is asked whether it is still the primary.
    this.census = new ReplicaCensus(clients, settings.replicas, () => this.link.ready && this.link.drop());
    this.confirmer = new ReplicaConfirmer(clients, settings.script, this.census);
    this.link.start();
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
    const objection = this.objection();
    const admitted = objection ? withoutGrants(job, objection) : job;
    if (admitted.operations.length > 0) this.send(client, admitted, false);
  }

  /** Rejects unless a lock on `key` could be taken, now or when the grace is over. */
  async ping(key: string): Promise<void> {
    const client = await this.link.open();
    try {
      if (this.evictionRisk) await this.refresh(client);
      if (this.evictionRisk) throw this.evictionRisk;
      await this.settings.script.run(client, [{ type: 'inspect', key }]);
      await this.confirmer.ping();
    } catch (error) {
      if (isDemotion(error)) this.link.drop(client, error);
      throw this.settings.script.failure(error);
    }
  }

  async *scan(kind: 'lock' | 'record', keyPrefix: string): AsyncIterable<string[]> {
    const { names } = this.settings.script;
    const client = await this.link.open();
    try {
      for await (const page of client.scanStream({ match: names.pattern(kind, keyPrefix), count: 500 })) {
        yield (page as string[]).flatMap((name) => names.key(kind, name) ?? []);
      }
    } catch (error) {
      throw explain(error);
    }
  }

  /** It stands in for a server that this client knew, and may lack what that one had. */
  takeOver(): void {
    this.graceEnd = now() + GRACE;
    this.settings.reset();
  }

  async close(): Promise<void> {
    await Promise.all([this.link.close(), this.census.close(), this.confirmer.close()]);
  }

  private send(client: Redis, job: Job, inFull: boolean): void {
    const { operations, answer } = job;
    for (const each of operations) if (each.type === 'renew' && each.lease > 0) this.link.hurry(each.lease);
    this.settings.script.call(client, job, inFull).then(
      (replies) => {
        if (this.census.required > 0) return this.confirmer.answer(job, replies);
        for (let index = 0; index < operations.length; index++) {
          answer(index, decodeReply(operations[index] as Operation, replies[index]));
        }
      },
      (error: unknown) => {
        if (isScriptMissing(error) && !inFull) return this.send(client, job, true);
        if (isDemotion(error)) this.link.drop(client, error);
        failAll(job, this.settings.script.failure(error));
      },
    );
  }

  /** Why nothing new may be granted just now. */
  private objection(): StoreError | undefined {
    if (this.evictionRisk || this.graceEnd === 0) return this.evictionRisk;
    if (now() < this.graceEnd) {
      return new StoreError(
        'Redis has just restarted or failed over, and holders are putting their locks back',
        {
          untouched: true,
        },
      );
    }
    this.graceEnd = 0;
    return undefined;
  }

  private async prepare(client: Redis): Promise<void> {
    const { script } = this.settings;
    const facts = await ServerFacts.read(client);
    const unfitness = facts?.unfitness(script.clustered);
    if (unfitness) throw unfitness;
    // Loading the script first keeps batches in order, which a retry after NOSCRIPT does not.
    await script.run(client, []);
    if (script.clustered) await expectClusterUp(client, script);
    const history = facts?.history;
    const same = history !== undefined && history === this.facts?.history;
    await this.census.begin(client, facts?.replicas, history !== undefined && !same);
    this.learn(facts);
    if (this.known) this.confirmer.reconnect();
    // The grace counts from when holders can reach it, also if it took over before the first connection was made.
    if (this.known ? !same : this.graceEnd > 0) this.takeOver();
    this.known = true;
  }

  private heartbeat(client: Redis): Promise<unknown> {
    const { script } = this.settings;
    if (script.clustered) expectClusterUp(client, script).catch((error) => this.link.drop(client, error));
    return this.facts ? this.refresh(client) : client.ping();
  }

  private async refresh(client: Redis): Promise<void> {
    const facts = await ServerFacts.read(client);
    if (client !== this.link.ready) return;
    const unfitness = facts?.unfitness(this.settings.script.clustered);
    // Without INFO, or behind a proxy that has switched servers, all must be checked anew.
    if (!facts || unfitness || facts.run !== this.facts?.run) return this.link.drop(client, unfitness);
    this.learn(facts);
    this.census.record(facts.replicas);
  }

  private learn(facts: ServerFacts | undefined): void {
    this.facts = facts;
    this.evictionRisk = this.settings.allowEviction ? undefined : facts?.evictionRisk;
  }
}

/**
 * A node refuses all keys for some seconds after it starts, which must not use up the grace. It also does when it is
 * cut off from the others, which is an idle holder's only sign that a replica is taking over.
 */
async function expectClusterUp(client: Redis, script: Script): Promise<void> {
  await script.run(client, [{ type: 'inspect', key: 'ping' }]).catch((error: Error) => {
    if (error.message.startsWith('CLUSTERDOWN The cluster is down')) throw error;
  });
}

/** Fails the operations that could give somebody a new right, and gives the rest. */
function withoutGrants(job: Job, objection: StoreError): Job {
  const rest: number[] = [];
  job.operations.forEach((operation, index) => {
    const grants = operation.type === 'acquire' || (operation.type === 'advance' && operation.version > 0);
    if (grants) job.answer(index, objection);
    else rest.push(index);
  });
  return partOf(job, rest);
}
