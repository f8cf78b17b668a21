import { setTimeout as sleep } from 'node:timers/promises';
import slotOf from 'cluster-key-slot';
import type { Operation, Reply } from '../operations.js';
import { type Answer, type StoreConnection, type StoreContext, StoreError } from '../store.js';
import { completeAddress } from './cluster-layout.js';
import { ClusterShards } from './cluster-shards.js';
import { explain, firstSuccess, Redirection } from './failures.js';
import { Hints } from './hints.js';
import { failAll, type Job, partOf, split } from './job.js';
import type { KeyNames } from './key-names.js';
import { socketOf } from './ioredis-internals.js';
import { nameOf, type Primary, type PrimarySettings } from './primary.js';
import { scanKeys, scanPrefixes } from './scans.js';
import type { ClusterSeeds } from './source.js';

const MAX_HOPS = 8;
/** While a slot changes hands, two nodes can point at each other for a moment. */
const HOP_PAUSE = 10;

/** One app's connections to a Cluster. Each shard is served on its own, so one in trouble delays no other. */
export class ClusterConnection implements StoreConnection {
  private readonly names: KeyNames;
  private readonly shards: ClusterShards;
  private readonly hints: Hints;

  constructor(seeds: ClusterSeeds, settings: PrimarySettings, context: StoreContext) {
    this.names = settings.names;
    this.shards = new ClusterShards(seeds, settings, () => this.hints.reset());
    // PUBLISH reaches every node, so any will do.
    const anyNode = { db: 0, create: () => this.shards.anyNode().create() };
    const isProof = (key: string): boolean =>
      this.shards.ownerOf(slotOf(this.names.name('lock', key)))?.grantsAtOnce ?? false;
    this.hints = new Hints(anyNode, settings, context, isProof);
  }

  get deliversHints(): boolean {
    return this.hints.complete;
  }

  execute(operations: readonly Operation[], answer: Answer): void {
    const job = { operations, answer };
    if (this.shards.serving.size > 0) return this.route(job);
    this.shards.refresh().then(
      () => this.route(job),
      (failure: Error) => failAll(job, failure),
    );
  }

  /** Succeeds while any shard serves. */
  async ping(): Promise<void> {
    const { shards } = this;
    if (shards.serving.size === 0) await shards.refresh();
    try {
      await firstSuccess([...shards.serving].map((primary) => primary.ping()));
    } catch (error) {
      shards.suspect = true;
      throw error;
    }
  }

  async *scan(kind: 'lock' | 'record', keyPrefix: string): AsyncIterable<string[]> {
    await this.shards.refresh();
    for (const primary of this.shards.serving) yield* scanKeys(primary, this.names, kind, keyPrefix);
  }

  async *scanPrefixes(): AsyncIterable<string[]> {
    await this.shards.refresh();
    for (const primary of this.shards.serving) yield* scanPrefixes(primary);
  }

  async close(): Promise<void> {
    await Promise.all([this.shards.close(), this.hints.close()]);
  }

  /** One script call for each slot, and one write to the socket for each node. */
  private route(job: Job): void {
    const { shards, names } = this;
    const parts = split(job, (operation) => slotOf(nameOf(operation, names)));
    const sockets =
      parts.length > 1 ? [...shards.serving].map(({ link }) => link.ready && socketOf(link.ready)) : [];
    for (const socket of sockets) socket?.cork();
    for (const [slot, part] of parts) this.send(shards.ownerOf(slot), part, slot, 0);
    for (const socket of sockets) socket?.uncork();
  }

  private send(primary: Primary | undefined, job: Job, slot: number, hops: number): void {
    const answer = (index: number, outcome: Reply | Error): void => {
      if (!(outcome instanceof Error)) return job.answer(index, outcome);
      if (!(outcome instanceof Redirection) || outcome.kind === 'MOVED') this.shards.suspect = true;
      if (!(outcome instanceof Redirection)) return job.answer(index, outcome);
      // A node that redirects has not applied the operation.
      const fail = (error: unknown): void => job.answer(index, explain(error, true));
      if (hops === MAX_HOPS) return fail(outcome);
      // Alone, because a slot on the move can have some keys of a script here and some there.
      // Redis 6 answers ASK if any key of a script has moved. Following that would leave the others' holds behind.
      const unsure = outcome.kind === 'ASK' && job.operations.length > 1;
      this.follow(
        unsure ? new Redirection('TRYAGAIN', '') : outcome,
        primary,
        partOf(job, [index]),
        slot,
        hops + 1,
      ).catch(fail);
    };
    if (primary) return primary.execute({ ...job, answer });
    failAll(
      { ...job, answer },
      new StoreError('no node of the Cluster serves this key', { untouched: true }),
    );
  }

  private async follow(
    to: Redirection,
    from: Primary | undefined,
    job: Job,
    slot: number,
    hops: number,
  ): Promise<void> {
    const { shards } = this;
    const address = completeAddress(to.address, from?.link.ready);
    if (hops > 2) await sleep(hops * HOP_PAUSE);
    if (to.kind === 'MOVED') await shards.moved(slot, address);
    const asking = to.kind === 'ASK';
    this.send(asking ? shards.at(address) : shards.ownerOf(slot), { ...job, asking }, slot, hops);
  }
}
