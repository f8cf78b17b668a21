import { clearTimeout, setTimeout } from 'node:timers';
import type { Redis, SentinelAddress } from 'ioredis';
import { StoreError } from '../store.js';
import type { ClientFactory, ClientSource } from './client-factory.js';
import { explain } from './failures.js';
import { Link } from './link.js';
import type { Authority } from './primary-check.js';

/** Once one Sentinel has answered, the others get this long. */
const STRAGGLER_TIMEOUT = 500;

/** What one Sentinel says. */
interface Report {
  /** The `host:port` of the primary. */
  readonly primary: string;
  /** The other Sentinels that it knows. */
  readonly peers: readonly Record<string, string>[];
  /** Tells it from the others, also if it is reached at several addresses. */
  readonly voter: string;
  /** How many Sentinels there are. */
  readonly total: number;
}

/** A connection that is subscribed cannot ask questions, so each Sentinel has two. */
interface Member {
  readonly questions: Link;
  readonly news: Link;
  /** It was not named by the user, but by another Sentinel. */
  readonly discovered: boolean;
}

/** Makes clients for the primary that the Sentinels name, and ends those clients when they name another. */
export class Sentinels implements ClientSource, Authority {
  readonly db: number;
  private readonly name: string;
  private readonly members = new Map<string, Member>();
  private readonly addresses = new WeakMap<Redis, string>();
  private readonly connected = new Set<Redis>();
  private replicas = 0;
  private closed = false;

  constructor(private readonly clients: ClientFactory) {
    this.db = clients.db;
    this.name = clients.options.name as string;
    for (const address of clients.options.sentinels ?? []) this.add(address, false);
  }

  /** Gives nothing unless `clients` has Sentinel's settings. */
  static of(clients: ClientFactory): Sentinels | undefined {
    return clients.options.sentinels && !clients.options.Connector ? new Sentinels(clients) : undefined;
  }

  /** Takes the primary that most Sentinels name. If that has just failed and some name another, takes the other. */
  async create(failed?: Redis): Promise<Redis> {
    const avoided = failed && this.addresses.get(failed);
    const ranked = rank(await this.poll(avoided));
    const [address] = [...ranked.filter((each) => each !== avoided), ...ranked] as [string];
    const client = await this.clients.at(address).create();
    this.addresses.set(client, address);
    this.connected.add(client);
    return client.once('end', () => this.connected.delete(client));
  }

  /** At least one, or there would be no Sentinels. */
  knownReplicas(): number {
    return Math.max(this.replicas, 1);
  }

  async confirms(client: Redis): Promise<boolean> {
    const primary = majorityOf(await this.poll());
    if (primary !== undefined) this.follow(primary);
    return primary === this.addresses.get(client);
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([...this.members.keys()].map((place) => this.remove(place)));
  }

  private follow(primary: string): void {
    for (const client of this.connected) if (this.addresses.get(client) !== primary) client.disconnect();
  }

  /** Gives at least one report. It does not wait for more once a majority names a primary other than `avoided`. */
  private poll(avoided?: string): Promise<Report[]> {
    const reports: Report[] = [];
    let timer: NodeJS.Timeout | undefined;
    return new Promise<Report[]>((resolve, reject) => {
      const asked = [...this.members].map(async ([place, { questions }]) => {
        reports.push(await this.ask(place, questions));
        if (![undefined, avoided].includes(majorityOf(reports))) resolve([...reports]);
        timer ??= setTimeout(() => resolve([...reports]), STRAGGLER_TIMEOUT).unref();
      });
      void Promise.allSettled(asked).then((outcomes) => {
        clearTimeout(timer);
        if (reports.length === 0) return reject(noSentinel(outcomes as PromiseRejectedResult[]));
        this.updateMembers(reports);
        resolve(reports);
      });
    });
  }

  private async ask(place: string, link: Link): Promise<Report> {
    const client = await link.open();
    const [primary, others, details] = (await Promise.all([
      client.call('sentinel', 'get-master-addr-by-name', this.name),
      // A user who may not ask these still gets a primary.
      client.call('sentinel', 'sentinels', this.name).catch(() => undefined),
      client.call('sentinel', 'master', this.name).catch(() => []),
    ])) as [[string, string] | null, string[][] | undefined, string[]];
    if (!primary) throw new Error('it knows no primary by that name');
    this.replicas = Number(fieldsOf(details)['num-slaves'] ?? 0);
    const peers = others?.map(fieldsOf) ?? [];
    return {
      primary: primary.join(':'),
      peers,
      // No other Sentinel has the same peers. One that does not show them must not pass for the only one.
      voter: others ? String(peers.map(({ runid }) => runid).sort()) : place,
      total: others ? peers.length + 1 : this.members.size,
    };
  }

  /** Adds the Sentinels that others are in touch with, and forgets those that were added so and are gone. */
  private updateMembers(reports: readonly Report[]): void {
    if (this.closed || this.clients.options.updateSentinels === false) return;
    const peers = reports
      .flatMap(({ peers }) => peers)
      .filter(({ flags }) => !flags?.includes('disconnected'));
    const places = peers.map(({ ip, port }) => this.add(this.clients.placeOf(`${ip}:${port}`), true));
    for (const [place, { discovered, questions }] of this.members) {
      if (discovered && !questions.ready && !places.includes(place)) void this.remove(place);
    }
  }

  private add(address: Partial<SentinelAddress>, discovered: boolean): string {
    const place = `${address.host}:${address.port}`;
    if (this.members.has(place)) return place;
    const clients = this.clients.sentinel(address);
    const news = new Link(clients, {
      prepare: (client) =>
        client.on('message', (_, text: string) => this.hear(text)).subscribe('+switch-master'),
    });
    const questions = new Link(clients);
    this.members.set(place, { questions, news, discovered });
    news.start();
    questions.start();
    return place;
  }

  private async remove(place: string): Promise<void> {
    const { questions, news } = this.members.get(place) as Member;
    this.members.delete(place);
    await Promise.all([questions.close(), news.close()]);
  }

  /** The text is "name old-host old-port new-host new-port". */
  private hear(text: string): void {
    const words = text.split(' ');
    if (words.slice(0, -4).join(' ') === this.name) this.follow(words.slice(-2).join(':'));
  }
}

function votesFor(primary: string, reports: readonly Report[]): number {
  return new Set(reports.filter((report) => report.primary === primary).map(({ voter }) => voter)).size;
}

/** The primaries that are named, the one with the most votes first. */
function rank(reports: readonly Report[]): string[] {
  const named = [...new Set(reports.map(({ primary }) => primary))];
  return named.sort((a, b) => votesFor(b, reports) - votesFor(a, reports));
}

/** The primary that more than half of all Sentinels name, counting those that have not answered. */
function majorityOf(reports: readonly Report[]): string | undefined {
  const all = Math.max(...reports.map(({ total }) => total));
  return rank(reports).find((primary) => votesFor(primary, reports) > all / 2);
}

function fieldsOf(list: readonly string[]): Record<string, string> {
  return Object.fromEntries(
    list.flatMap((name, index) => (index % 2 === 0 ? [[name, list[index + 1] as string]] : [])),
  );
}

function noSentinel(outcomes: readonly PromiseRejectedResult[]): StoreError {
  const failures = outcomes.map(({ reason }) => explain(reason));
  return new StoreError(`No Sentinel named a primary. The first one failed with: ${failures[0]?.message}`, {
    untouched: true,
    permanent: failures.length > 0 && failures.every(({ permanent }) => permanent),
  });
}
