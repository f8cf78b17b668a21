import type { Acquire, LockOperation, Release, Renew, Replies, Reply, Revoke } from '../operations.js';
import { clientOf, IDLE_WAITER_TTL, OFFER_BUDGET, WAITER_TTL } from '../protocol.js';
import type { Hint } from './hint.js';
import { describeHolder, type Holder, type LockState, type Waiter } from './lock-state.js';

/** An expiry time in a lock's state: that of a holder or a bar by its id, or of a pulse by its client. */
export interface TimeName {
  kind: 'holder' | 'pulse' | 'bar';
  name: string;
}

/** What one operation came to. */
export interface Transition {
  reply: Reply;
  hints: Hint[];
  /** The times that somebody now counts on from this moment, even where the stored number has not changed. */
  promised: TimeName[];
}

/**
 * The rules of the lock: applies one operation to the state of its key, in place, at the given time on the
 * store's clock. It does no I/O and reads no clock. The Redis store has the same rules in `rules.lua`.
 */
export function transition(state: LockState, operation: LockOperation, nowMicros: number): Transition {
  const step = new Step(state, nowMicros);
  return { reply: step.apply(operation), hints: step.hints, promised: step.promised };
}

class Step {
  readonly hints: Hint[] = [];
  readonly promised: TimeName[] = [];
  private readonly now: number;

  constructor(
    private readonly state: LockState,
    private readonly nowMicros: number,
  ) {
    this.now = Math.floor(nowMicros / 1000);
  }

  apply(operation: LockOperation): Reply {
    const { state } = this;
    state.sweep(this.now);
    const reply = this.perform(operation, this.offer());
    if (state.holdersChanged || state.queue.size === 0) this.rollCall();
    return reply;
  }

  private perform(operation: LockOperation, settled: boolean): Reply {
    switch (operation.type) {
      case 'acquire':
        return this.acquire(operation, settled);
      case 'renew':
        return this.renew(operation);
      case 'release':
        return this.release(operation);
      case 'revoke':
        return this.revoke(operation);
      case 'inspect':
        return this.inspect();
    }
  }

  /** Sets the lock aside for the waiters whose turn it is. Gives false if it ran out of budget first. */
  private offer(): boolean {
    const { state } = this;
    let budget = OFFER_BUDGET;
    for (const [id, waiter] of state.queue) {
      const aliveUntil = state.pulses.get(clientOf(id));
      if (aliveUntil !== undefined && !state.admits(waiter.permits)) return true;
      if (budget-- === 0) return false;
      state.queue.delete(id);
      // An offer lasts only while its waiter counts as alive, so a dead one cannot block for a lease.
      if (aliveUntil !== undefined) this.offerTo(id, waiter, Math.min(aliveUntil, this.now + WAITER_TTL));
    }
    return true;
  }

  private offerTo(id: string, { permits, early }: Waiter, aliveUntil: number): void {
    const holder = this.setAside(id, permits, Math.min(aliveUntil, this.now + (early?.lease ?? Infinity)));
    if (!early) return void this.hints.push({ type: 'wake', id });
    this.grant(holder, 0, early.label);
    this.hints.push({ type: 'granted', id, token: holder.token, askedAt: early.askedAt });
  }

  private setAside(id: string, permits: number, expires: number): Holder {
    return this.state.addHolder(id, {
      permits,
      phase: 'offered',
      token: 0,
      since: this.now,
      expires,
      label: '',
    });
  }

  private grant(holder: Holder, floor: number, label: string): void {
    const { state } = this;
    state.top = Math.max(this.nowMicros, state.top + 1, floor + 1);
    Object.assign(holder, { phase: 'held', token: state.top, since: this.now, label });
  }

  /**
   * Wakes the idle clients, and gives them `WAITER_TTL` to show that they are alive. They sleep until the next
   * expiry that they know of, so they must hear when the holders change, and dead ones must not delay others.
   */
  private rollCall(): void {
    const { state } = this;
    const limit = this.now + WAITER_TTL;
    state.holdersChanged = false;
    for (const [client, until] of state.pulses) {
      if (until <= limit) continue;
      state.pulses.set(client, state.watch(limit));
      if (state.queue.size > 0) this.hints.push({ type: 'wake', id: `${client}.0` });
    }
  }

  private acquire(request: Acquire, settled: boolean): Replies['acquire'] {
    const { state, now } = this;
    const { id, resume } = request;
    if (state.bars.has(id)) return { granted: false, retryIn: WAITER_TTL };
    let longestSleep = WAITER_TTL;
    if (resume === undefined) longestSleep = this.enterOrWait(request);
    else this.takeOver(request, resume);

    const holder = state.holders.get(id);
    if (holder?.phase === 'offered') {
      this.grant(holder, request.floor, request.label);
      holder.expires = 0;
    }
    if (holder?.phase !== 'held') {
      return { granted: false, retryIn: settled ? Math.min(state.sweepAt - now + 1, longestSleep) : 0 };
    }
    this.extend(id, holder, request.lease);
    return { granted: true, token: holder.token };
  }

  /** Sets the lock aside for the request, or keeps its place. Gives how long it may sleep if it is refused. */
  private enterOrWait(request: Acquire): number {
    const { state, now } = this;
    const { id, permits, callers } = request;
    const admitted = !state.holders.has(id) && state.admits(permits);
    const isFirst = state.queue.size === 0 || (request.returning && !state.queue.has(id));
    if (admitted && isFirst) this.setAside(id, permits, now + request.lease);
    const queues = callers > 0 && !state.holders.has(id);
    const onlyQueueBlocks = admitted && !isFirst;
    const callsRoll = onlyQueueBlocks || state.holdersChanged;
    const idle = queues && request.idle && !callsRoll;

    const client = clientOf(id);
    const pulse = state.pulses.get(client) ?? 0;
    const place = state.queue.get(id);
    const unchanged = place?.permits === permits && place.callers === callers;
    if (idle && unchanged && pulse > now + IDLE_WAITER_TTL / 2) return IDLE_WAITER_TTL / 3;

    if (queues) this.keepPlace(request);
    if (callers > 0 && state.queue.size > 0) {
      // Never shorter: another request of this client may be asleep.
      state.pulses.set(client, state.watch(Math.max(pulse, now + (idle ? IDLE_WAITER_TTL : WAITER_TTL))));
      this.promised.push({ kind: 'pulse', name: client });
    }
    if (callsRoll) this.rollCall();
    if (idle) return IDLE_WAITER_TTL / 3;
    return onlyQueueBlocks || request.idle ? WAITER_TTL / 4 : WAITER_TTL;
  }

  private keepPlace({ id, permits, callers, askedAt, lease, label, floor, returning }: Acquire): void {
    const { state } = this;
    const waiter: Waiter = { permits, callers };
    if (askedAt !== undefined) {
      waiter.early = { askedAt, lease, label };
      // Its token will be chosen by another client's operation, which does not know this floor.
      state.top = Math.max(state.top, floor);
    }
    if (returning && !state.queue.has(id)) state.queueFirst(id, waiter);
    else state.queue.set(id, waiter);
  }

  /** Sets a grant that was handed off aside for the request that resumes it. */
  private takeOver({ id, lease }: Acquire, from: string): void {
    const { state } = this;
    const source = state.holders.get(from);
    if (!source?.handedOff || state.holders.has(id)) return;
    state.removeHolder(from, source);
    state.queue.delete(id);
    this.setAside(id, source.permits, this.now + lease);
  }

  private extend(id: string, holder: Holder, lease: number): void {
    holder.expires = this.state.watch(Math.max(holder.expires, this.now + lease));
    if (lease > 0) this.promised.push({ kind: 'holder', name: id });
  }

  private renew({ id, permits, lease, token, restore, label }: Renew): number {
    const { state, now } = this;
    let holder = state.holders.get(id);
    if (!holder && restore && !state.bars.has(id)) {
      state.queue.delete(id);
      holder = Object.assign(this.setAside(id, permits, now + lease), { phase: 'restored', token, label });
    }
    if (holder?.phase !== 'held' && holder?.phase !== 'restored') return 0;

    const reply = holder.phase === 'held' ? holder.token : 0;
    this.extend(id, holder, lease);
    state.top = Math.max(state.top, token);
    if (token > holder.token) {
      // A token tells when it was given out, unless it is ahead of the clock.
      Object.assign(holder, { token, since: Math.min(now, Math.floor(token / 1000)), label });
    }
    if (permits > holder.permits) {
      state.removeHolder(id, holder);
      state.addHolder(id, { ...holder, permits });
      this.offer();
    }
    return reply;
  }

  private release({ id, token, keep, bar, handOff }: Release): number {
    const { state, now } = this;
    const holder = state.holders.get(id);
    const reply = holder?.phase === 'held' || holder?.phase === 'kept' ? holder.token : 0;
    state.queue.delete(id);
    state.top = Math.max(state.top, token);
    if (bar > 0) {
      state.bars.set(id, state.watch(now + bar));
      this.promised.push({ kind: 'bar', name: id });
    }

    // A larger token means that a stray acquire has made the grant anew. Handing that off would revive a used ticket.
    const keeps = holder?.phase === 'held' && keep > 0 && !(handOff && holder.token > token);
    if (holder && holder.phase !== 'kept') state.removeHolder(id, holder);
    if (keeps) {
      state.addHolder(id, {
        ...holder,
        phase: 'kept',
        expires: now + keep,
        ...(handOff && { handedOff: true }),
      });
      this.promised.push({ kind: 'holder', name: id });
    }
    this.offer();
    // The first waiter sleeps until the old expiry unless it is told to ask again.
    const [next] = state.queue.keys();
    if (keeps && next !== undefined) this.hints.push({ type: 'wake', id: next });
    return reply;
  }

  private revoke({ id }: Revoke): boolean {
    const holder = this.state.holders.get(id);
    if (!holder) return false;
    this.state.evictHolder(id, holder);
    this.hints.push({ type: 'revoked', id });
    this.offer();
    return true;
  }

  private inspect(): Replies['inspect'] {
    const { state, now } = this;
    const reply: Replies['inspect'] = { holders: [], waiting: 0 };
    for (const { callers } of state.queue.values()) reply.waiting += callers;
    for (const [id, holder] of state.holders) {
      if (holder.phase === 'offered') reply.waiting++;
      else reply.holders.push(describeHolder(id, holder, now));
    }
    return reply;
  }
}
