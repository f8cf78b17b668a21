import { setTimeout as sleep } from 'node:timers/promises';
import slotOf from 'cluster-key-slot';
import type { Operation, Reply } from '../operations.js';
import { type Answer, type StoreConnection, type StoreContext, StoreError } from '../store.js';
import { completeAddress } from './cluster-layout.js';
import { ClusterShards } from './cluster-shards.js';
import { explain, firstSuccess, Redirection } from './failures.js';
import { listenForHints } from './hints.js';
import type { KeyNames } from './key-names.js';
import type { Link } from './link.js';
import type { Primary, PrimarySettings } from './primary.js';
import { failAll, type Job, partOf } from './script.js';
import type { ClusterSeeds } from './source.js';

const MAX_HOPS = 8;
/** While a slot changes hands, two nodes can point at each other for a moment. */
const HOP_PAUSE = 10;
/** Enough keys that nearly every shard has one. */
const PING_KEYS = Array.from({ length: 32 }, (_, index) => `ping-${index}`);

/** One app's connections to a Cluster. Each shard is served on its own, so one in trouble delays no other. */
export class ClusterConnection implements StoreConnection {
  private readonly names: KeyNames;
  private readonly shards: ClusterShards;
  private readonly hints: Link;

  constructor(cluster: ClusterSeeds, settings: Omit<PrimarySettings, 'reset'>, context: StoreContext) {
    this.names = settings.script.names;
    const reset = (): void => {
      this.hints.drop();
      context.listener.reset();
    };
    this.shards = new ClusterShards(cluster, { ...settings, reset });
    // PUBLISH reaches every node, so any will do.
    const anyNode = { db: 0, create: () => this.shards.anyNode().create(false) };
    this.hints = listenForHints(anyNode, settings.script, context);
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
    const keys = new Map(
      PING_KEYS.map((key) => [shards.ownerOf(this.slotOf({ type: 'inspect', key })), key]),
    );
    try {
      await firstSuccess([...keys].flatMap(([primary, key]) => primary?.ping(key) ?? []));
    } catch (error) {
      shards.suspect = true;
      throw error;
    }
  }

  async *scan(kind: 'lock' | 'record', keyPrefix: string): AsyncIterable<string[]> {
    await this.shards.refresh();
    for (const primary of this.shards.serving) yield* primary.scan(kind, keyPrefix);
  }

  async close(): Promise<void> {
    await Promise.all([this.shards.close(), this.hints.close()]);
  }

  private slotOf({ type, key }: Operation): number {
    return slotOf(this.names.name(type === 'advance' ? 'record' : 'lock', key));
  }

  /** One script call for each slot, and one write to the socket for each node. */
  private route(job: Job): void {
    const bySlot = new Map<number, number[]>();
    job.operations.forEach((operation, index) => {
      const slot = this.slotOf(operation);
      if (!bySlot.get(slot)?.push(index)) bySlot.set(slot, [index]);
    });
    const sockets = [...bySlot.keys()].map((slot) => this.shards.ownerOf(slot)?.link.ready?.stream);
    for (const socket of sockets) socket?.cork();
    for (const [slot, indexes] of bySlot) this.send(this.shards.ownerOf(slot), partOf(job, indexes), slot, 0);
    for (const socket of sockets) socket?.uncork();
  }

  private send(primary: Primary | undefined, job: Job, slot: number, hops: number): void {
    const answer = (index: number, outcome: Reply | Error): void => {
      if (!(outcome instanceof Error)) return job.answer(index, outcome);
      if (!(outcome instanceof Redirection) || outcome.kind === 'MOVED') this.shards.suspect = true;
      // An operation may have been applied before the repeat for its replicas was redirected.
      const fail = (error: unknown): void => job.answer(index, explain(error, false));
      if (!(outcome instanceof Redirection)) return hops === 0 ? job.answer(index, outcome) : fail(outcome);
      if (hops === MAX_HOPS) return fail(outcome);
      // Alone, because a slot on the move can have some keys of a script here and some there.
      this.follow(outcome, primary, partOf(job, [index]), slot, hops + 1).catch(fail);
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
