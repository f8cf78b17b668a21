import { now } from '../../support/clock.js';
import type { Backend, Change, Entry, Inbox, Snapshot } from '../consensus/backend.js';
import { inboxName, LEDGER } from '../consensus/names.js';
import type { StoreContext } from '../store.js';
import type { Gateway } from './gateway.js';
import { watchInbox } from './inbox-watch.js';
import { Stopwatches } from './stopwatches.js';

/** By default etcd takes 128 operations and 1.5 MB in one transaction. */
const PAGE = 100;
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
  private readonly stopwatches: Stopwatches;
  private readonly closing = new AbortController();

  constructor(
    private readonly gateway: Gateway,
    { prefix, client }: StoreContext,
    inbox: Inbox,
  ) {
    this.root = `${prefix}/`;
    this.stopwatches = new Stopwatches(gateway);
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
      moment: (span) => this.stopwatches.moment(wall, span),
      ageOf: this.stopwatches.reader(wall),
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

  async *list(start: string): AsyncIterable<string[]> {
    // Names are printable ASCII, which sorts before DEL.
    const range = { range_end: this.key(`${start}\x7f`), limit: PAGE, keys_only: true };
    for (let key: string | undefined = this.key(start); key;) {
      const { kvs = [], more }: Range = (await this.gateway.call<Range>('kv/range', { ...range, key })).reply;
      const found = kvs.map((kv) => decode(kv.key));
      // A name has no slash, so one that does belongs to a longer prefix.
      yield found.map((each) => each.slice(this.root.length)).filter((name) => !name.includes('/'));
      key = more ? encode(`${found.at(-1)}\0`) : undefined;
    }
  }

  async tell(client: string, text: string): Promise<void> {
    const lease = await this.stopwatches.briefLease();
    await this.gateway.call('kv/put', { key: this.key(inboxName(client)), value: encode(text), lease });
  }

  close(): Promise<void> {
    this.closing.abort();
    this.gateway.close();
    return Promise.resolve();
  }

  private key(name: string): string {
    return encode(this.root + name);
  }

  private transaction({ name, over, text, ledger }: Change): object {
    const key = this.key(name);
    return {
      compare: [this.unchanged(name, over), ...(ledger ? [this.unchanged(LEDGER, ledger)] : [])],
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
