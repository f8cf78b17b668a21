import { type Call, firstOpen, isInside, outermost, type Scope } from './history.js';
import type { World } from './world.js';

const related = (one: Call, other: Call) => isInside(one, other) || isInside(other, one);
const sameScope = (one: Call, other: Call) => one.scope && outermost(one.scope) === outermost(other.scope);
const conflict = (one: Call, other: Call) => one.permits === 1 || other.permits === 1;
const forgotten = ({ process }: Call, key: string) => process.forgotten.has(key);

/** Whether two calls may share a token, because one re-enters the other, or both re-enter a third or a scope. */
function sameHold(one: Call, other: Call, key: string) {
  for (let mine = one; mine; mine = mine.caller) {
    for (let theirs = other; theirs && mine.keys.includes(key); theirs = theirs.caller) {
      if (mine === theirs || (theirs.keys.includes(key) && sameScope(mine, theirs))) return true;
    }
    if (mine.plan.options.reentrant === 'wait' && mine.keys.includes(key)) break;
  }
  return false;
}

/** What a lock is, knowing nothing of grants, queues or stores. A call is valid while its `held` is true. */
export class Safety {
  /** Calls that have entered, in that order. */
  private readonly entered: Call[] = [];
  private readonly tokens: { key: string; token: number; call: Call }[] = [];

  constructor(
    private readonly world: World,
    private readonly calls: readonly Call[],
    /** Whether the store keeps all that it has been told, so that `minHold`, tickets and marks can be relied on. */
    private readonly keepsPromises: boolean,
  ) {}

  enter(call: Call) {
    if (!call.plan.blind && !this.isValid(call)) return;
    if (call.resumes) this.checkTicket(call);
    if (call.plan.via === 'runOnce') this.checkOnce(call);
    for (const key of call.keys) {
      const earlier = this.entered.filter((each) => each.keys.includes(key) && !related(call, each));
      for (const rival of earlier) if (conflict(call, rival)) this.checkRival(call, rival, key);
      if (call.permits > 1) this.checkPermits(call, key);
      else if (!forgotten(call, key)) this.checkToken(call, key);
    }
    this.entered.push(call);
    this.noteToken(call);
  }

  leave(call: Call) {
    const { world } = this;
    const { name, aborted, lock, plan } = call;
    call.leftAt = world.now;
    if (plan.blind) return;
    const held = this.isValid(call);
    call.heldToTheEnd = held;
    if (held && aborted) world.object('loss', `${name} is held, although its signal has aborted`);
    if (!held && !lock.signal.aborted)
      world.object('loss', `${name} is lost, but its signal has not aborted`);
    if (held && (world.now - call.enteredAt) * 0.99 > plan.options.maxHold + 0.1)
      world.object('maxHold', `${name} outlasted it`);
    // A nested call on several keys may have raised it.
    if (held) this.noteToken(call);
  }

  /** The call, or the scope that kept its lock, has reported success. */
  confirmed(call: Call) {
    const { intruder, process } = call;
    // Where no release reaches the store, a call resolves on its own deadline.
    const unconfirmed = process.forgotten.size > 0 && (process.faults.length > 0 || call.caller);
    if (intruder && !unconfirmed)
      this.world.object('resolved', `${call.name} succeeded, but ${intruder.name} was inside with it`);
  }

  committed(scope: Scope) {
    // A call that passes its own maxHold has failed by itself, while the scope's lock may well be held.
    const timedOut = ({ lock }: Call) => lock.signal.reason?.reason === 'max-hold';
    for (const call of scope.kept) if (!timedOut(call)) this.confirmed(call);
  }

  private checkRival(call: Call, rival: Call, key: string) {
    const { world } = this;
    const excused = forgotten(call, key) || forgotten(rival, key);
    const running = rival.leftAt === undefined;
    const kept = firstOpen(rival.keptBy) && !sameHold(call, rival, key);
    if (running || kept) {
      if (!forgotten(call, key)) rival.intruder ??= call;
      else if (!forgotten(rival, key) && running && this.isValid(rival)) call.intruder ??= rival;
    }
    if (excused) return;

    const { clock, killedAt } = rival.process;
    if (running && rival.aborted === false && killedAt === undefined && clock.stalls.length === 0)
      world.object('loss', `${call.name} entered ${key} before the signal of ${rival.name} aborted`);
    if (running && this.isValid(rival))
      world.object('exclusion', `${call.name} entered ${key} while ${rival.name} held it`);
    if (world.now < rival.ticket?.to && this.keepsTickets(rival))
      world.object('hand-off', `${call.name} entered ${key} while the ticket of ${rival.name} kept it`);
    if (!running && this.keepsPromises) this.checkMinHold(call, rival, key);
  }

  private checkTicket(call: Call) {
    const { resumes } = call;
    const twin = this.entered.find((each) => each.resumes === resumes);
    if (twin && !call.keys.some((key) => forgotten(twin, key) || forgotten(call, key)))
      this.world.object('hand-off', `${twin.name} and ${call.name} both used the ticket of ${resumes.name}`);
    // From here on, the lock ends with this call.
    resumes.ticket = undefined;
    this.world.reached.add('a resumed lock');
  }

  private checkOnce(call: Call) {
    const [key] = call.keys;
    for (const { name, plan, outcome, leftAt, keptBy, ...earlier } of this.entered) {
      if (plan.via !== 'runOnce' || earlier.keys[0] !== key || outcome !== 'resolved') continue;
      let committed = true;
      for (let scope = keptBy; scope; scope = scope.within) committed &&= scope.committed === true;
      const marked = committed && this.keepsPromises;
      // It looked for the mark before it entered, so a mark that was live until now has been seen.
      if (marked && this.world.now < leftAt + plan.remember - 1)
        this.world.object('once', `${call.name} ran, although ${name} had succeeded`);
    }
  }

  private checkMinHold(call: Call, rival: Call, key: string) {
    const { options, throws } = rival.plan;
    const promised = rival.heldToTheEnd && !throws && !rival.caller && !rival.scope;
    if (!promised || rival.process.faults.length > 0 || sameHold(call, rival, key)) return;
    if (this.world.now < rival.enteredAt + (options.minHold ?? 0) * 0.99 - 1)
      this.world.object('minHold', `${call.name} entered ${key} within the minHold of ${rival.name}`);
  }

  private checkPermits(call: Call, key: string) {
    const inside = (each: Call) => each.leftAt === undefined && each.keys.includes(key);
    const present = [call, ...this.entered.filter((each) => inside(each) && each.permits < Infinity)];
    if (call.permits === Infinity || present.length <= 2) return;
    const valid = present.filter((each) => !forgotten(each, key) && this.isValid(each));
    const holders = valid.filter((each) => !valid.some((outer) => isInside(each, outer)));
    if (holders.some(({ permits }) => holders.length > permits))
      this.world.object('exclusion', `${key} has more holders than permits since ${call.name} entered`);
  }

  private checkToken(call: Call, key: string) {
    const { token } = call.lock;
    const notBelow = this.tokens.find(
      (seen) =>
        seen.key === key &&
        (seen.token > token || (seen.token === token && !sameHold(call, seen.call, key))) &&
        !forgotten(seen.call, key),
    );
    if (notBelow || !Number.isSafeInteger(token))
      this.world.object('tokens', `${call.name} got ${token} for ${key}, after ${notBelow?.token}`);

    const outer = call.caller;
    const single = call.keys.length === 1 && outer?.keys.length === 1 && outer.keys[0] === key;
    if (single && isInside(call, outer) && outer.leftAt === undefined && this.isValid(outer))
      if (token !== outer.lock.token)
        this.world.object('tokens', `${call.name} re-entered with another token`);
  }

  private noteToken(call: Call) {
    if (call.permits === 1)
      for (const key of call.keys) this.tokens.push({ key, token: call.lock.token, call });
  }

  /** A resumer that failed may have taken the lock over and given it up. */
  private keepsTickets(giver: Call) {
    return !this.calls.some(({ resumes }) => resumes === giver) && this.keepsPromises;
  }

  /** A stalled process is asked too: it could go on at any moment. */
  private isValid(call: Call) {
    if (call.process.killedAt !== undefined || call.plan.blind) return false;
    const { held } = call.lock;
    if (held && call.seenLost) this.world.object('loss', `the lost hold of ${call.name} has come back`);
    call.seenLost ||= !held;
    return held;
  }
}
