import { randomBytes, randomInt } from 'node:crypto';
import { dirname } from 'node:path/posix';
import { unescape } from 'node:querystring';
import zookeeper, { type ACL, type Stat } from 'node-zookeeper-client';
import { toError } from '../../errors.js';
import {
  type Backend,
  type Change,
  type Entry,
  type Inbox,
  inPages,
  type Snapshot,
} from '../consensus/backend.js';
import { escapeName, inboxName, LOCKS, MARK_GROUP_LENGTH, MARKS, METADATA } from '../consensus/names.js';
import { type StoreContext, StoreError } from '../store.js';
import { openInbox } from './inbox-node.js';
import { Session } from './session.js';
import type { ZookeeperSettings } from '../../settings/zookeeper.js';

const PAGE = 100;
const EMPTY = Buffer.alloc(0);
const LOST_RACE = ['NO_NODE', 'NODE_EXISTS'];

/**
 * Entries are the nodes `/<prefix>/<name>`. A node's own version starts again when it is made anew, and the
 * library takes version 0 for "any". So ours is a child with a random name, which each write must replace.
 * The node's data is `<version> <text>`. A node's children can only be listed whole, so each group of marks has a
 * parent of its own.
 */
export class ZookeeperBackend implements Backend {
  private readonly root: string;
  private current: { session: Session; ready: Promise<Session> } | undefined;
  private server: number;
  private closed = false;

  constructor(
    private readonly settings: ZookeeperSettings,
    private readonly context: StoreContext,
    private readonly inbox: Inbox,
  ) {
    this.root = `${settings.chroot}/${escapeName(context.prefix)}`;
    this.server = randomInt(settings.servers.length);
  }

  async read(names: readonly string[]): Promise<Snapshot> {
    const session = await this.session();
    // A write gets the leader's time, and the reads behind it see all that the leader had done by then.
    const [stat, ...entries] = await Promise.all([
      session.ask<Stat>((client, done) => client.setData(this.root, EMPTY, -1, done), 'NO_NODE'),
      ...names.map((name) => this.get(session, name)),
    ]);
    if (!stat) {
      // Somebody has deleted the tree. A new session makes it again.
      session.end(new Error("the locks' node in ZooKeeper was deleted"));
      return this.read(names);
    }
    const wall = Number(stat.mtime.readBigInt64BE());
    // The upper half of a zxid counts elections. Times from two leaders cannot be compared.
    const leader = String(stat.mzxid.readUInt32BE());
    return {
      entries,
      wall,
      moment: () => Promise.resolve({ wall, witness: leader }),
      ageOf: (moment) => Promise.resolve(moment.witness === leader ? wall - moment.wall : undefined),
    };
  }

  async write(changes: readonly Change[]): Promise<boolean[]> {
    if (changes.length === 0) return [];
    const session = await this.session();
    return Promise.all(changes.map((change) => this.commit(session, change)));
  }

  /** A note has no child. Its data is set after it is made, so that its own version is never 0. */
  async putNote(name: string, text: string, replace: boolean): Promise<boolean> {
    const session = await this.session();
    const [path, data] = [this.path(name), Buffer.from(` ${text}`)];
    const put = (create: boolean): Promise<true | undefined> =>
      session.ask<true>(
        (client, done) => {
          const multi = client.transaction();
          if (create) multi.create(path, data, this.acls);
          multi.setData(path, data).commit((error) => done(error, true));
        },
        ...LOST_RACE,
      );
    return (await Promise.all([put(true), replace && put(false)])).includes(true);
  }

  async removeNote(name: string, note: Entry): Promise<unknown> {
    const session = await this.session();
    return session.ask(
      (client, done) => client.remove(this.path(name), Number(note.version), done),
      'NO_NODE',
      'BAD_VERSION',
    );
  }

  async *list(start: string, after = ''): AsyncIterable<string[]> {
    const session = await this.session();
    const found = (await this.children(session, this.root)).filter((name) => name.startsWith(start));
    const pages = (names: string[]): string[][] =>
      inPages(
        names.filter((name) => name > after),
        PAGE,
      );
    if (start !== MARKS) return yield* pages(found);
    for (const group of found.filter((each) => each >= after.slice(0, MARK_GROUP_LENGTH))) {
      const path = `${this.root}/${group}`;
      const keys = await this.children(session, path);
      if (keys.length === 0)
        await session.ask((client, done) => client.remove(path, -1, done), 'NO_NODE', 'NOT_EMPTY');
      yield* pages(keys.map((key) => group + key));
    }
  }

  async *prefixesWithLocks(): AsyncIterable<string[]> {
    const session = await this.session();
    const { chroot } = this.settings;
    for (const name of await this.children(session, chroot || '/')) {
      // It may belong to another program, and be closed to us.
      const inside = await this.children(session, `${chroot}/${name}`, 'NO_AUTH');
      yield inside.some((each) => each.startsWith(LOCKS)) ? [unescape(name)] : [];
    }
  }

  async tell(textsByClient: ReadonlyMap<string, string>): Promise<void> {
    const session = await this.session();
    const tell = ([recipient, text]: [string, string]): Promise<unknown> =>
      session.ask(
        (client, done) => client.setData(this.path(inboxName(recipient)), Buffer.from(text), -1, done),
        'NO_NODE',
      );
    await Promise.all([...textsByClient].map(tell));
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.current?.session.close();
  }

  private get acls(): ACL[] {
    const { OPEN_ACL_UNSAFE, CREATOR_ALL_ACL } = zookeeper.ACL as unknown as Record<string, ACL[]>;
    return (this.settings.credentials.length > 0 ? CREATOR_ALL_ACL : OPEN_ACL_UNSAFE) as ACL[];
  }

  private path(name: string): string {
    if (!name.startsWith(MARKS)) return `${this.root}/${name}`;
    return `${this.root}/${name.slice(0, MARK_GROUP_LENGTH)}/${name.slice(MARK_GROUP_LENGTH)}`;
  }

  private session(): Promise<Session> {
    if (this.closed) return Promise.reject(new StoreError('the app has closed', { untouched: true }));
    if (!this.current || this.current.session.ended) {
      const { servers, credentials } = this.settings;
      const session = new Session(servers[this.server++ % servers.length] as string, credentials, () => {
        if (!this.closed) this.inbox.watched(false);
      });
      const ready = this.prepare(session);
      ready.catch((error) => session.end(toError(error)));
      this.current = { session, ready };
    }
    return this.current.ready;
  }

  private async prepare(session: Session): Promise<Session> {
    await session.connect();
    await this.ensure(session, this.root);
    await openInbox(session, this.path(inboxName(this.context.client)), this.acls, this.inbox);
    return session;
  }

  /** Creates only what is missing, since we may have no rights further up. */
  private async ensure(session: Session, path: string): Promise<void> {
    if (path === '/' || (await session.ask<Stat>((client, done) => client.exists(path, done)))) return;
    await this.ensure(session, dirname(path));
    await this.createEmpty(session, path);
  }

  private async createEmpty(session: Session, path: string): Promise<void> {
    await session.ask(
      (client, done) => client.create(path, EMPTY, this.acls, zookeeper.CreateMode.PERSISTENT, done),
      'NODE_EXISTS',
    );
  }

  /** In order. */
  private async children(session: Session, path: string, ...expected: string[]): Promise<string[]> {
    const names = await session.ask<string[]>(
      (client, done) => client.getChildren(path, done),
      'NO_NODE',
      ...expected,
    );
    return names?.sort() ?? [];
  }

  private async get(session: Session, name: string): Promise<Entry | undefined> {
    const node = await session.ask<{ data: string; stat: Stat }>(
      (client, done) =>
        client.getData(this.path(name), (error, data, stat) => done(error, { data: String(data), stat })),
      'NO_NODE',
    );
    if (!node) return undefined;
    const space = node.data.indexOf(' ');
    return {
      version: node.data.slice(0, space) || String(node.stat.version),
      text: node.data.slice(space + 1),
    };
  }

  private async commit(session: Session, { name, over, text, metadata }: Change): Promise<boolean> {
    const path = this.path(name);
    const version = randomBytes(9).toString('base64url');
    const data = Buffer.from(`${version} ${text}`);
    // Requests are served in order, so the transaction need not wait for this one. If this fails, so does that.
    if (!over && name.startsWith(MARKS)) this.createEmpty(session, dirname(path)).catch(() => undefined);
    const applied = await session.ask<true>(
      (client, done) => {
        const multi = client.transaction();
        if (metadata) multi.check(`${this.path(METADATA)}/${metadata.version}`);
        if (over) multi.remove(`${path}/${over.version}`);
        if (text === undefined) multi.remove(path);
        else {
          if (over) multi.setData(path, data);
          else multi.create(path, data, this.acls);
          multi.create(`${path}/${version}`, EMPTY, this.acls);
        }
        multi.commit((error) => done(error, true));
      },
      ...LOST_RACE,
    );
    return applied === true;
  }
}
