import type { Operation, Reply } from '../../lib/stores/operations.js';
import { clientOf } from '../../lib/stores/protocol.js';
import type { Hint } from '../../lib/stores/rules/hint.js';
import { StoreError } from '../../lib/stores/store.js';
import { Database, type Write } from './database.js';
import { EPOCH, type World } from './world.js';

/** As long as the Redis store grants nothing on a server that may have lost data. */
export const GRACE = 2000;

/** One process, as the server knows it. */
export interface Client {
  hint(key: string, hint: Hint): void;
  /** Its connection has broken, and leads to a server that may have lost data. */
  reset(): void;
}

type Respond = (outcome: Reply | Error) => void;

/** Whether an answer gives a right, which a failover must not take back. */
function givesRight(operation: Operation, reply: Reply) {
  if (operation.type === 'acquire') return (reply as { granted: boolean }).granted;
  if (operation.type === 'renew') return operation.lease > 0;
  if (operation.type === 'advance') return operation.version > 0;
  return operation.type === 'release' && operation.handOff === true;
}

/** A primary, and perhaps a replica that confirms what it grants. */
export class Server {
  readonly clients = new Map<string, Client>();
  primary = new Database();
  /** Hears of each hint and reply as it leaves. */
  onSent: (what: 'hint' | 'reply') => void = () => undefined;
  private replica: Database | undefined;
  private unreplicated: { write: Write; confirmed?: Respond }[] = [];
  private graceEnd = 0;

  constructor(
    private readonly world: World,
    private readonly replicaLag: number | undefined,
  ) {
    if (replicaLag) this.replica = new Database();
  }

  get hasReplica() {
    return this.replica !== undefined;
  }

  get micros() {
    return EPOCH * 1000 + Math.floor(this.world.now * 1000);
  }

  apply(operation: Operation, released: boolean, respond: Respond) {
    const grants = operation.type === 'acquire' || (operation.type === 'advance' && operation.version > 0);
    if (grants && this.world.now < this.graceEnd)
      return respond(new StoreError('holders are putting their locks back', { untouched: true }));

    const write = { operation, micros: this.micros, released };
    const { reply, hints } = this.primary.apply(write);
    if (this.world.trace) this.world.log(`store ${show(operation)} => ${show(reply)} ${hints.map(show)}`);
    const waits = this.replica && givesRight(operation, reply);
    if (this.replica) this.replicate(write, waits ? (failure) => respond(failure ?? reply) : undefined);
    if (!waits) respond(reply);
    this.onSent('reply');
    for (const hint of hints) {
      this.clients.get(clientOf(hint.id))?.hint(operation.key, hint);
      this.onSent('hint');
    }
  }

  /** The replica takes over, without what it had yet to get, and has no replica of its own. */
  failOver(withGrace: boolean) {
    if (this.replica) this.replaceBy(this.replica, withGrace);
    this.replica = undefined;
  }

  restartEmpty() {
    this.replaceBy(new Database(), true);
    this.replica &&= new Database();
  }

  private replaceBy(database: Database, withGrace: boolean) {
    this.primary = database;
    for (const { confirmed } of this.unreplicated) confirmed?.(new Error('the connection broke'));
    this.unreplicated = [];
    if (!withGrace) return;
    this.graceEnd = this.world.now + GRACE;
    for (const client of this.clients.values()) client.reset();
  }

  private replicate(write: Write, confirmed: Respond | undefined) {
    const { unreplicated } = this;
    unreplicated.push({ write, confirmed });
    this.world.timeline.after(this.replicaLag, () => {
      if (unreplicated !== this.unreplicated) return;
      const next = unreplicated.shift();
      this.replica.apply(next.write);
      next.confirmed?.(undefined);
    });
  }
}

/** Without what names this machine and process, so that a trace is the same everywhere. */
function show(value: unknown) {
  const hidden = ['label', 'value'];
  return JSON.stringify(value, (name, each) => (hidden.includes(name) ? undefined : each)).replaceAll(
    '"',
    '',
  );
}
