import { STORE_TIMEOUT } from '../../lib/stores/protocol.js';
import { type Call, freeAt, isInside } from './history.js';
import { type Fault, LONG_LEASE, type Scenario } from './scenario.js';
import type { Span } from './virtual-clock.js';
import type { World } from './world.js';

/** For early and late timers. */
const TIMER_LAG = 3;
/** How long a process may pass a lock among its own callers. */
const TURN = 10;
/** What the waiters of a dead process, or hints that never come, may cost the others. */
const DEAD_WAITERS = 2000;

/** Time for which a dead process blocks a key. */
export interface Remains extends Span {
  key: string;
}

const waitEnd = ({ enteredAt, endedAt }: Call) => enteredAt ?? endedAt ?? Infinity;
/** A call that stands in one queue of the store, and is not let in by a hold around it. */
const isSimple = ({ keys, caller, scope, resumes, plan }: Call) =>
  keys.length === 1 && !caller && !scope && !resumes && plan.via !== 'runOnce';

/** A call that re-entered may be all that is left of an exclusive grant. Only for a read is that downgraded. */
const permitsInStore = ({ permits, caller, scope }: Call) =>
  permits < Infinity && (caller || scope) ? 1 : permits;

/** Judges, once all calls have ended, how they were served: how each ended, how soon, and in which order. */
export class Service {
  /** The longest that a request and its answer take without a fault. */
  private readonly roundTrip: number;
  private readonly calm: boolean;
  private readonly stalls: number;

  constructor(
    private readonly world: World,
    private readonly scenario: Scenario,
    private readonly calls: readonly Call[],
    private readonly struck: readonly Fault['kind'][],
    private readonly remains: readonly Remains[],
  ) {
    const { processes, replicaLag = 0 } = scenario;
    this.roundTrip = 2 * Math.max(...processes.map(({ latency }) => latency)) + replicaLag + 0.1;
    this.stalls = struck.filter((kind) => kind === 'stall').length;
    const blocked = calls.some(({ plan, enteredAt }) => plan.blocks && enteredAt !== undefined);
    if (blocked) this.struck = [...struck, 'stall', 'stall'];
    this.calm = this.struck.length === 0;
  }

  check() {
    const only = (...kinds: Fault['kind'][]) => this.struck.every((kind) => kinds.includes(kind));
    const rolling = this.scenario.processes.some(({ released }) => released);
    // The released rules neither call the roll of idle waiters nor know returning ones.
    const prompt = this.calm || (only('kill', 'unsubscribe') && !rolling);
    const orderly = this.calm || (this.struck.length === 1 && this.stalls === 1 && !rolling);
    for (const call of this.calls) {
      if (call.process.killedAt !== undefined || call.endedAt === undefined) continue;
      this.checkOutcome(call);
      this.checkDeadlines(call);
      if (!isSimple(call)) continue;
      if (prompt) this.checkDelay(call);
      if (orderly) this.checkOrder(call);
    }
  }

  private checkOutcome(call: Call) {
    const { name, outcome } = call;
    const allowed = call.enteredAt === undefined ? this.refusalsOf(call) : this.endsOf(call);
    if (!allowed.includes(outcome))
      this.world.object(
        'outcome',
        `${name} ended with ${outcome}, not ${allowed.filter(Boolean).join(' or ')}`,
      );
  }

  private endsOf(call: Call) {
    const { plan, heldToTheEnd } = call;
    if (plan.throws) return ['threw'];
    const mayLose = this.mayLose(call);
    const needsStore = !this.calm && (plan.handOff || plan.via === 'runOnce');
    return [
      (heldToTheEnd || plan.blind) && 'resolved',
      mayLose && 'LOCK_LOST',
      needsStore && 'LOCK_UNAVAILABLE',
    ];
  }

  /** Neither a failover nor the trouble of another process costs a holder its lock. */
  private mayLose(call: Call) {
    const { faults, clock, forgotten } = call.process;
    const harmless = ['lose-hints', 'unsubscribe'];
    const troubled = faults.some((kind) => !harmless.includes(kind)) || clock.stalls.length > 0;
    return troubled || forgotten.size > 0 || this.struck.includes('restart') || this.isCapped(call);
  }

  /** Whether a `maxHold` bears on the call: its own, or that of a call whose lock it may have re-entered. */
  private isCapped(call: Call) {
    const bears = (other: Call) => other === call || isInside(call, other) || (call.scope && other.scope);
    return this.calls.some((other) => other.plan.options.maxHold && bears(other));
  }

  private refusalsOf(call: Call) {
    const { plan, process, resumes, caller, scope } = call;
    const closed = process.closedAt !== undefined;
    if (resumes) {
      const rivals = this.calls.some((other) => other !== call && other.resumes === resumes);
      const expired = call.endedAt > resumes.handOff.to - 1;
      return [(!this.calm || rivals || expired) && 'LOCK_LOST', !this.calm && 'LOCK_UNAVAILABLE'];
    }
    const finite = plan.options.wait < Infinity;
    // A process that only stalls must not take the store for down, unless an answer comes later than its lease.
    const outlasted =
      process.clock.stalls.length > 0 &&
      Math.min(plan.options.lease, plan.options.maxHold ?? Infinity) < LONG_LEASE;
    const troubled =
      this.struck.includes('restart') || this.struck.includes('failover') || process.link.troubled;
    const isOnce = ({ plan: { via, throws }, leftAt }: Call) =>
      via === 'runOnce' && !throws && leftAt <= call.endedAt;
    return [
      call.cancelledAt !== undefined && 'cancelled',
      finite && 'LOCK_BUSY',
      (closed || (finite && (troubled || outlasted)) || (!this.calm && plan.via === 'runOnce')) &&
        'LOCK_UNAVAILABLE',
      (caller || scope) && 'LOCK_DEADLOCK',
      (caller || scope || plan.via === 'runOnce') && this.mayLose(call) && 'LOCK_LOST',
      plan.via === 'runOnce' && this.calls.some(isOnce) && 'LOCK_DUPLICATE',
    ];
  }

  private checkDeadlines(call: Call) {
    const { name, process, plan, startedAt, leftAt, endedAt, cancelledAt, resumes } = call;
    const { clock } = process;
    // After a stall, the answers that waited are read before a deadline counts.
    const lag = TIMER_LAG + 300 * clock.stalls.length;
    const late = (from: number, to: number, limit: number) =>
      (to - from - clock.stalledFor(from, to)) * 0.99 > limit + lag;
    const object = (what: string) => this.world.object('deadline', `${name} ${what}`);

    // A call that runs once reads its mark after the wait, and tries that again for a store timeout.
    const patience = plan.via === 'runOnce' ? 3 * STORE_TIMEOUT : STORE_TIMEOUT;
    if (!resumes && late(startedAt, waitEnd(call), plan.options.wait + patience)) object('waited too long');
    if (late(cancelledAt, waitEnd(call), 2 * STORE_TIMEOUT)) object('waited long after it was cancelled');
    if (!plan.handOff && plan.via !== 'runOnce' && late(leftAt, endedAt, 2 * STORE_TIMEOUT))
      object('ended long after its body');
    if (call.outcome === 'LOCK_BUSY' && (endedAt - startedAt) * 1.01 < plan.options.wait - 1)
      object('gave up before its wait was over');
  }

  /** A call waits, or is refused, only while somebody is in its way. */
  private checkDelay(call: Call) {
    const { startedAt, keys } = call;
    const [key] = keys;
    const end = waitEnd(call);
    const onKey = this.calls.filter((other) => other !== call && other.keys.includes(key));
    // Each waiter ahead may be given the lock just as it gives up.
    const slack = TIMER_LAG + (3 + 2 * onKey.length) * this.roundTrip;
    const others = onKey.filter((other) => other.startedAt < end && this.freeAt(other) + slack > startedAt);
    const remains = this.remains.filter((each) => each.key === key);
    const room =
      remains.length === 0 && others.length < Math.min(call.permits, ...others.map(permitsInStore));
    if (room && call.outcome === 'LOCK_BUSY' && this.calm)
      return this.world.object('delay', `${call.name} was refused, although nobody was in its way`);

    const taken: Span[] = [...remains];
    for (const other of room ? [] : others) {
      const from = isSimple(other) ? other.enteredAt : other.startedAt;
      if (from !== undefined) taken.push({ from, to: this.freeAt(other) });
    }
    let free = startedAt;
    for (const { from, to } of [
      ...taken.sort((one, other) => one.from - other.from),
      { from: end, to: end },
    ]) {
      const idle = Math.min(from, end) - free;
      // It sleeps until the next expiry by its own clock, which may be slow.
      if (idle > slack + (free - startedAt) / 100 + this.struck.length * DEAD_WAITERS)
        return this.world.object(
          'delay',
          `${call.name} waited ${Math.round(idle)} ms for a key that was free`,
        );
      free = Math.max(free, to);
    }
  }

  private freeAt(call: Call) {
    const { enteredAt, process, scope } = call;
    let end = freeAt(call);
    // A call that failed in a scope may have left some of its keys there.
    for (let each = enteredAt ?? scope; typeof each === 'object'; each = each.within)
      end = Math.max(end, each.endedAt ?? Infinity);
    return Math.min(end, process.killedAt ?? Infinity);
  }

  /** Calls that come later do not get in first, except within the turn of a process that was ahead. */
  private checkOrder(call: Call) {
    const { process, startedAt, keys, plan } = call;
    const onKey = this.calls.filter((other) => other.keys.includes(keys[0]));
    const fair = onKey.every((other) => other.plan.options.fair && isSimple(other));
    const slack = 2 * this.roundTrip + TIMER_LAG;
    const { clock } = process;
    if (plan.options.wait === 0 || clock.stalledFor(startedAt, startedAt + slack) > 0) return;
    // Without `fair`, the store sees the callers of a process as one waiter.
    const alone = !onKey.some((other) => other !== call && other.process === process);
    // Of the requests of a process that has stalled, only the oldest goes back to the front.
    const isOlder = (other: Call) =>
      other.process === process && other.startedAt <= startedAt && other !== call;
    if (clock.stalls.length > 0 && onKey.some(isOlder)) return;
    if (!fair && !(alone && call.permits === 1 && onKey.every(isSimple))) return;

    const overtakers = onKey.filter(
      (other) =>
        (other.permits === 1 || call.permits === 1) &&
        other.startedAt > startedAt + slack &&
        other.enteredAt < waitEnd(call) - (call.enteredAt === undefined ? slack : 0) &&
        other.process.clock.stalls.length === 0 &&
        clock.stalledFor(other.enteredAt - 2 * slack, other.enteredAt) === 0,
    );
    if (clock.stalledFor(startedAt, waitEnd(call)) > 1500) this.world.reached.add('a returning waiter');
    for (const other of overtakers) {
      if (!fair && this.sharesTurn(other, call, onKey, slack)) continue;
      return this.world.object('order', `${other.name} got in before ${call.name}, which had waited longer`);
    }
  }

  /** Whether `late` entered in a turn that its process had asked for before `waiter` came. */
  private sharesTurn(late: Call, waiter: Call, onKey: Call[], slack: number) {
    if (waiter.process.clock.stalls.length > 0) return true;
    const siblings = onKey.filter((other) => other.process === late.process);
    const ahead = siblings.filter(
      (other) => other.startedAt < waiter.startedAt + slack && freeAt(other) > waiter.startedAt - slack,
    );
    // One that gave up has left its place to the next caller of its process.
    return ahead.some(
      ({ enteredAt }) => enteredAt === undefined || late.enteredAt < enteredAt + TURN + TIMER_LAG,
    );
  }
}
