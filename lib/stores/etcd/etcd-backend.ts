import { now } from '../../support/clock.js';
import {
  type Backend,
  type Change,
  type Entry,
  type Inbox,
  inPages,
  type Snapshot,
} from '../consensus/backend.js';
import { inboxName, LOCKS, METADATA } from '../consensus/names.js';
import type { StoreContext } from '../store.js';
import type { Gateway } from './gateway.js';
import { watchInbox } from './inbox-watch.js';
import { LeaseClock } from './lease-clock.js';

/** By default etcd takes 128 operations and 1.5 MB in one transaction. */
const PAGE = 100;
/** etcd walks its whole index for a range whatever the limit, so names are fetched several pages at a time. */
const NAMES_PER_RANGE = 10 * PAGE;
const MAX_WRITE_BYTES = 1_000_000;

interface Range {
  kvs?: { key: string; value?: string; mod_revision: string }[];
  more?: boolean;
}

const encode = (text: string): string => Buffer.from(text).toString('base64');
const decode = (base64 = ''): string => Buffer.from(base64, 'base64').toString();

/** Entries are the keys `<prefix>/<name>`, and their versions are revisions. */
export class EtcdBackend implements Backend {
  private readonly root: string;
  private readonly clock: LeaseClock;
  private readonly closing = new AbortController();

  constructor(
    private readonly gateway: Gateway,
    { prefix, client }: StoreContext,
    inbox: Inbox,
  ) {
    this.root = `${prefix}/`;
    this.clock = new LeaseClock(gateway);
    void watchInbox(gateway, this.key(inboxName(client)), inbox, this.closing.signal);
  }

  async read(names: readonly string[]): Promise<Snapshot> {
    const sentAt = now();
    const { reply, date } = await this.gateway.call<{ responses: { response_range: Range }[] }>('kv/txn', {
      success: names.map((name) => ({ request_range: { key: this.key(name) } })),
    });
    // The header has whole seconds. Our own clock supplies the rest, as far as it agrees.
    const wall = Math.min(Math.max(Date.now(), date), date + 999 + Math.floor(now() - sentAt));
    return {
      entries: reply.responses.map(({ response_range: { kvs: [kv] = [] } }) =>
        kv ? { text: decode(kv.value), version: kv.mod_revision } : undefined,
      ),
      wall,
      moment: (span) => this.clock.moment(wall, span),
      ageOf: this.clock.reader(wall),
    };
  }

  async write(changes: readonly Change[]): Promise<boolean[]> {
    if (changes.length === 0) return [];
    const bytes = changes.reduce(
      (sum, { name, text = '' }) => sum + 3 * name.length + Buffer.byteLength(text),
      0,
    );
    if (bytes > MAX_WRITE_BYTES && changes.length > 1)
      return (await Promise.all(changes.map((change) => this.write([change])))).flat();
    const { reply } = await this.gateway.call<{ responses: { response_txn: { succeeded?: boolean } }[] }>(
      'kv/txn',
      { success: changes.map((change) => ({ request_txn: this.transaction(change) })) },
    );
    return reply.responses.map(({ response_txn }) => response_txn.succeeded === true);
  }

  async putNote(name: string, text: string, replace: boolean): Promise<boolean> {
    const request = { ...this.transaction({ name, over: undefined, text }), ...(replace && { compare: [] }) };
    return (await this.gateway.call<{ succeeded?: boolean }>('kv/txn', request)).reply.succeeded === true;
  }

  removeNote(name: string, note: Entry): Promise<unknown> {
    return this.write([{ name, over: note, text: undefined }]);
  }

  async *list(start: string, after = ''): AsyncIterable<string[]> {
    // Names are printable ASCII, which sorts before DEL.
    const from = this.root + (after ? `${after}\0` : start);
    for await (const keys of this.keys(from, `${this.root}${start}\x7f`)) {
      // A name has no slash, so one that does belongs to a longer prefix.
      const names = keys.map((key) => key.slice(this.root.length)).filter((name) => !name.includes('/'));
      yield* inPages(names, PAGE);
    }
  }

  async *prefixesWithLocks(): AsyncIterable<string[]> {
    // As the end of a range, a zero byte means that there is none.
    for await (const keys of this.keys('\0', '\0')) {
      const locks = keys.filter((key) => key.startsWith(`/${LOCKS}`, key.lastIndexOf('/')));
      yield locks.map((key) => key.slice(0, key.lastIndexOf('/')));
    }
  }

  async tell(textsByClient: ReadonlyMap<string, string>): Promise<void> {
    const lease = await this.clock.briefLease();
    const puts = [...textsByClient].map(([client, text]) => ({
      request_put: { key: this.key(inboxName(client)), value: encode(text), lease },
    }));
    await Promise.all(inPages(puts, PAGE).map((success) => this.gateway.call('kv/txn', { success })));
  }

  close(): Promise<void> {
    this.closing.abort();
    this.gateway.close();
    return Promise.resolve();
  }

  private async *keys(from: string, to: string): AsyncIterable<string[]> {
    const range = { range_end: encode(to), limit: NAMES_PER_RANGE, keys_only: true };
    for (let key: string | undefined = encode(from); key;) {
      const { kvs = [], more }: Range = (await this.gateway.call<Range>('kv/range', { ...range, key })).reply;
      yield kvs.map((kv) => decode(kv.key));
      // By bytes, since the keys of other programs need not be text.
      key = more ? btoa(`${atob(kvs.at(-1)?.key ?? '')}\0`) : undefined;
    }
  }

  private key(name: string): string {
    return encode(this.root + name);
  }

  private transaction({ name, over, text, metadata }: Change): object {
    const key = this.key(name);
    return {
      compare: [this.unchanged(name, over), ...(metadata ? [this.unchanged(METADATA, metadata)] : [])],
      success: [
        text === undefined
          ? { request_delete_range: { key } }
          : { request_put: { key, value: encode(text) } },
      ],
    };
  }

  private unchanged(name: string, entry: Entry | undefined): object {
    return { key: this.key(name), target: 'MOD', result: 'EQUAL', mod_revision: entry?.version ?? '0' };
  }
}
