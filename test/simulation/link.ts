import type { Operation, Reply } from '../../lib/stores/operations.js';
import { deliverHint, type Hint } from '../../lib/stores/rules/hint.js';
import {
  type Answer,
  type LockStore,
  type StoreConnection,
  type StoreContext,
  StoreError,
  type StoreListener,
} from '../../lib/stores/store.js';
import type { Fault, Scenario } from './scenario.js';
import type { Client, Server } from './server.js';
import type { VirtualClock } from './virtual-clock.js';
import type { World } from './world.js';

const ignore = () => undefined;

/** The store of one process: the network between it and the server, with the faults that it has just now. */
export class Link implements LockStore, Client {
  readonly faults = new Set<Fault>();
  /** The process is dead, or has closed its connection. */
  cut = false;
  /** It has had a fault. */
  troubled = false;
  private listener: StoreListener;

  constructor(
    private readonly world: World,
    private readonly server: Server,
    readonly clock: VirtualClock,
    private readonly place: Scenario['processes'][number],
  ) {}

  connect({ client, listener }: StoreContext): StoreConnection {
    const { server, clock, place } = this;
    const deliversHints = () => !place.released && !this.has('unsubscribe');
    this.listener = listener;
    server.clients.set(client, this);
    return {
      get deliversHints() {
        return deliversHints();
      },
      execute: (operations, answer) => this.execute(operations, answer),
      ping: async () => {
        const kind = this.faultFor('ping')?.kind;
        if (kind === 'drop' || kind === 'drop-reply') await new Promise(ignore);
        await clock.sleep(2 * place.latency);
        if (this.cut || (kind && kind !== 'reorder' && kind !== 'repeat')) throw new Error('no pong');
      },
      async *scan(kind) {
        await clock.sleep(2 * place.latency);
        yield server.primary.keys(kind);
      },
      close: async () => void (this.cut = true),
    };
  }

  begin(fault: Fault) {
    this.faults.add(fault);
    this.troubled = true;
  }

  end(fault: Fault) {
    this.faults.delete(fault);
    if (fault.kind === 'unsubscribe') this.toProcess(undefined, () => this.listener?.resumed());
  }

  hint(key: string, hint: Hint) {
    if (this.has('unsubscribe') || this.has('lose-hints')) return;
    const proof = this.trustsHints();
    const deliver = () => {
      if (this.world.trace) this.world.log(`${this.clock.name} hears ${hint.type} ${hint.id}`);
      if (hint.type === 'granted' && proof) this.world.reached.add('a grant in a hint');
      deliverHint(this.listener, key, hint, proof);
    };
    this.toProcess(this.has('reorder'), deliver);
    if (this.has('repeat')) this.toProcess(this.has('repeat'), deliver);
  }

  /** With a replica, a hint proves nothing: a failover could take the grant back. */
  trustsHints() {
    return !this.server.hasReplica;
  }

  reset() {
    this.toProcess(undefined, () => {
      this.listener.reset();
      this.listener.resumed();
    });
  }

  private has(kind: Fault['kind']) {
    for (const fault of this.faults) if (fault.kind === kind) return fault;
    return undefined;
  }

  private faultFor(type: string) {
    for (const fault of this.faults) {
      if (fault.kind === 'lose-hints' || fault.kind === 'unsubscribe') continue;
      if (fault.types.includes(type) && this.world.random.chance(fault.share)) return fault;
    }
    return undefined;
  }

  /** The operations of one call stay in order. Those of different calls may overtake each other. */
  private execute(operations: readonly Operation[], answer: Answer) {
    const { timeline } = this.world;
    const batch: (() => void)[] = [];
    let slowedBy: Fault | undefined;
    operations.forEach((operation, index) => {
      if (this.cut) return answer(index, new StoreError('closed', { untouched: true, permanent: true }));
      if (operation.type === 'acquire' && operation.idle) this.world.reached.add('an idle waiter');
      if (this.place.released) this.world.reached.add('the released rules');
      const fault = this.faultFor(operation.type);
      const kind = fault?.kind;
      const send = (respond) => () => this.server.apply(operation, this.place.released, respond);
      const reply = (outcome: Reply | Error) =>
        this.toProcess(kind === 'reorder' ? fault : undefined, () => answer(index, outcome));
      if (kind) this.world.log(`${this.clock.name} ${kind}: ${operation.type} ${operation.key}`);

      if (kind === 'refuse') return answer(index, new StoreError('not connected', { untouched: true }));
      if (kind === 'reorder') slowedBy = fault;
      if (kind === 'late' || kind === 'repeat') timeline.after(this.delay(fault), send(ignore));
      if (kind === 'fail' || kind === 'late') reply(new Error('the connection broke'));
      else if (kind === 'lose-reply') batch.push(send(() => reply(new Error('the connection broke'))));
      else if (kind !== 'drop') batch.push(send(kind === 'drop-reply' ? ignore : reply));
    });
    timeline.after(this.delay(slowedBy), () => batch.forEach((apply) => apply()));
  }

  /** A fault holds a message up for a part of its duration, but for less than a late copy of it would be barred. */
  private delay(fault: Fault | undefined) {
    return this.place.latency + (fault ? this.world.random.fraction() ** 2 * Math.min(fault.lasts, 2500) : 0);
  }

  private toProcess(slowedBy: Fault | undefined, deliver: () => void) {
    this.clock.receive(this.delay(slowedBy), () => this.cut || deliver());
  }
}
