import { clearInterval, setInterval } from 'node:timers';
import slotOf from 'cluster-key-slot';
import { now } from '../../support/clock.js';
import { STORE_TIMEOUT } from '../protocol.js';
import { StoreError } from '../store.js';
import type { ClientFactory } from './client-factory.js';
import { discoverLayout, readLayout, type SlotRange } from './cluster-layout.js';
import { firstSuccess } from './failures.js';
import { Primary, type PrimarySettings } from './primary.js';
import type { ClusterSeeds } from './source.js';

const SLOTS = 16_384;
/** How often the layout is read while a shard is in trouble, so that holders reach its successor within the grace. */
const ALERT_INTERVAL = 200;
const CALM_INTERVAL = 2000;
/** How many nodes are asked for the layout at a time. */
const NODES_ASKED = 2;

/** The primaries of a Cluster and the slots that each serves, kept up to date. */
export class ClusterShards {
  /** Those that serve slots. */
  serving = new Set<Primary>();
  /** Set when an operation fails, to have the layout read again soon. */
  suspect = false;
  private owners: (Primary | undefined)[] = [];
  private readonly byAddress = new Map<string, { primary: Primary; neededAt: number }>();
  private layout: readonly SlotRange[] = [];
  private addresses: string[] = [];
  private turn = 0;
  private readAt = 0;
  private reading: Promise<void> | undefined;
  private readonly closing = new AbortController();
  private readonly timer = setInterval(() => this.tick(), ALERT_INTERVAL);

  constructor(
    private readonly seeds: ClusterSeeds,
    private readonly settings: PrimarySettings,
    /** Writes may have been lost. */
    private readonly reset: () => void,
  ) {
    this.tick();
  }

  ownerOf(slot: number): Primary | undefined {
    return this.owners[slot];
  }

  /** The node at an address, which need not serve any slot yet. */
  at(address: string): Primary {
    let entry = this.byAddress.get(address);
    if (!entry) {
      entry = { primary: this.connect(address), neededAt: 0 };
      if (this.closing.signal.aborted) void entry.primary.close();
      this.byAddress.set(address, entry);
    }
    entry.neededAt = now();
    return entry.primary;
  }

  /** Follows a MOVED. A node that served nothing so far may be a promoted replica: only the whole layout tells. */
  async moved(slot: number, address: string): Promise<void> {
    const primary = this.byAddress.get(address)?.primary;
    if (primary && this.serving.has(primary)) this.owners[slot] = primary;
    else await this.refresh();
  }

  /** Some node of the Cluster, and another the next time. */
  anyNode(): ClientFactory {
    const { seeds } = this;
    const index = this.turn++ % (this.addresses.length + seeds.length);
    return seeds[index] ?? seeds[0].at(this.addresses[index - seeds.length] as string);
  }

  refresh(): Promise<void> {
    return (this.reading ??= this.read()
      .then((layout) => this.adopt(layout))
      .finally(() => (this.reading = undefined)));
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    this.closing.abort();
    await Promise.all([...this.byAddress.values()].map(({ primary }) => primary.close()));
  }

  private connect(address: string): Primary {
    const primary: Primary = new Primary(this.seeds[0].at(address), this.settings, {
      authority: {
        knownReplicas: () => this.layout.find((range) => range.primary === address)?.replicas.length ?? 0,
        confirms: () => this.majorityNames(address),
      },
      serves: (name) => this.owners[slotOf(name)] === primary,
      reset: this.reset,
    });
    return primary;
  }

  /** Whether more than half of the primaries say that the node at `address` is one of them. */
  private majorityNames(address: string): Promise<boolean> {
    const voters = [...this.serving];
    let votes = 0;
    return new Promise((resolve) => {
      const asked = voters.map(async ({ link }) => {
        const layout = await readLayout(await link.open());
        if (!layout.some(({ primary }) => primary === address)) this.suspect = true;
        else if (++votes > voters.length / 2) resolve(true);
      });
      void Promise.allSettled(asked).then(() => resolve(false));
    });
  }

  private tick(): void {
    const troubled =
      this.suspect || this.serving.size === 0 || [...this.serving].some(({ link }) => !link.ready);
    if (troubled || now() - this.readAt > CALM_INTERVAL) this.refresh().catch(() => undefined);
  }

  private async read(): Promise<SlotRange[]> {
    this.suspect = false;
    this.readAt = now();
    const ready = [...this.serving].flatMap(({ link }) => link.ready ?? []);
    const start = this.turn++ % ready.length;
    const asked = [...ready.slice(start), ...ready.slice(0, start)].slice(0, NODES_ASKED);
    try {
      return await firstSuccess(asked.map(readLayout));
    } catch {
      const { signal } = this.closing;
      if (signal.aborted) throw new StoreError('the connection is closed', { untouched: true });
      const others = Array.from({ length: Math.min(NODES_ASKED, this.addresses.length) }, () =>
        this.anyNode(),
      );
      return discoverLayout([...new Set([...this.seeds, ...others])], signal);
    }
  }

  private adopt(layout: SlotRange[]): void {
    const owners = new Array<Primary | undefined>(SLOTS);
    const serving = new Set<Primary>();
    for (const { from, to, primary } of layout) {
      owners.fill(this.at(primary), from, to + 1);
      serving.add(this.at(primary));
    }
    // Resharding takes the keys along. Only a newcomer in the place of a node that is out can have lost any.
    const successors = new Set<Primary>();
    for (const { from, primary } of layout) {
      const previous = this.owners[from];
      if (previous && !serving.has(previous) && !this.serving.has(this.at(primary)))
        successors.add(this.at(primary));
    }
    this.layout = layout;
    this.owners = owners;
    this.serving = serving;
    this.addresses = [...new Set(layout.flatMap(({ primary, replicas }) => [primary, ...replicas]))];
    for (const successor of successors) successor.takeOver();
    for (const [address, { primary, neededAt }] of this.byAddress) {
      // Not at once, since operations may still be on their way to it.
      if (now() - neededAt < CALM_INTERVAL + STORE_TIMEOUT) continue;
      void primary.close();
      this.byAddress.delete(address);
    }
  }
}
