import { randomBytes, randomInt } from 'node:crypto';
import zookeeper, { type ACL, type Stat } from 'node-zookeeper-client';
import { toError } from '../../errors.js';
import type { Backend, Change, Entry, Inbox, Snapshot } from '../consensus/backend.js';
import { escapeName, inboxName, LEDGER } from '../consensus/names.js';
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
 * The node's data is `<version> <text>`.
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

  async *list(start: string): AsyncIterable<string[]> {
    const session = await this.session();
    const all = await session.ask<string[]>((client, done) => client.getChildren(this.root, done), 'NO_NODE');
    const names = (all ?? []).filter((name) => name.startsWith(start));
    for (let index = 0; index < names.length; index += PAGE) yield names.slice(index, index + PAGE);
  }

  async tell(recipient: string, text: string): Promise<void> {
    const session = await this.session();
    await session.ask((client, done) =>
      client.setData(this.path(inboxName(recipient)), Buffer.from(text), -1, done),
    );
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
    return `${this.root}/${name}`;
  }

  private session(): Promise<Session> {
    if (this.closed) return Promise.reject(new StoreError('the app has closed', { untouched: true }));
    if (!this.current || this.current.session.ended) {
      const { servers, credentials } = this.settings;
      const session = new Session(servers[this.server++ % servers.length] as string, credentials);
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
    if (path === '' || (await session.ask<Stat>((client, done) => client.exists(path, done)))) return;
    await this.ensure(session, path.slice(0, path.lastIndexOf('/')));
    await session.ask(
      (client, done) => client.create(path, EMPTY, this.acls, zookeeper.CreateMode.PERSISTENT, done),
      'NODE_EXISTS',
    );
  }

  private async get(session: Session, name: string): Promise<Entry | undefined> {
    const data = await session.ask<string>(
      (client, done) => client.getData(this.path(name), (error, found) => done(error, String(found))),
      'NO_NODE',
    );
    if (data === undefined) return undefined;
    const space = data.indexOf(' ');
    return { version: data.slice(0, space), text: data.slice(space + 1) };
  }

  private async commit(session: Session, { name, over, text, ledger }: Change): Promise<boolean> {
    const path = this.path(name);
    const version = randomBytes(9).toString('base64url');
    const data = Buffer.from(`${version} ${text}`);
    const applied = await session.ask<true>(
      (client, done) => {
        const multi = client.transaction();
        if (ledger) multi.check(`${this.path(LEDGER)}/${ledger.version}`);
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
