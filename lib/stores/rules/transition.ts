import type { Acquire, LockOperation, Release, Renew, Replies, Reply, Revoke } from '../operations.js';
import { clientOf, OFFER_BUDGET, WAITER_TTL } from '../protocol.js';
import type { LockState } from './lock-state.js';

/** News for the client that owns `id`, to be passed to its `StoreListener`. */
export interface Hint {
  type: 'wake' | 'revoked';
  id: string;
}

/**
 * The rules of the lock: applies one operation to the state of its key, in place, at the given time on the
 * store's clock. It does no I/O and reads no clock. The Redis store has the same rules in `rules.lua`.
 */
export function transition(
  state: LockState,
  operation: LockOperation,
  nowMicros: number,
): { reply: Reply; hints: Hint[] } {
  const step = new Step(state, nowMicros);
  return { reply: step.apply(operation), hints: step.hints };
}

class Step {
  readonly hints: Hint[] = [];
  private readonly now: number;

  constructor(
    private readonly state: LockState,
    private readonly nowMicros: number,
  ) {
    this.now = Math.floor(nowMicros / 1000);
  }

  apply(operation: LockOperation): Reply {
    this.state.sweep(this.now);
    const settled = this.offer();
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
    for (const [id, { permits }] of state.queue) {
      const aliveUntil = state.pulses.get(clientOf(id));
      if (aliveUntil !== undefined && !state.admits(permits)) return true;
      if (budget-- === 0) return false;
      state.queue.delete(id);
      if (aliveUntil === undefined) continue;
      // An offer lasts only while its waiter counts as alive, so a dead one cannot block for a lease.
      this.setAside(id, permits, aliveUntil);
      this.hints.push({ type: 'wake', id });
    }
    return true;
  }

  private setAside(id: string, permits: number, expires: number): void {
    this.state.addHolder(id, { permits, phase: 'offered', token: 0, since: this.now, expires, label: '' });
  }

  private acquire(
    { id, permits, lease, callers, floor, label }: Acquire,
    settled: boolean,
  ): Replies['acquire'] {
    const { state, now } = this;
    if (state.bars.has(id)) return { granted: false, retryIn: WAITER_TTL };
    if (!state.holders.has(id)) {
      if (state.queue.size === 0 && state.admits(permits)) this.setAside(id, permits, now + lease);
      else if (callers > 0) state.queue.set(id, { permits, callers });
    }
    if (callers > 0 && state.queue.size > 0) state.pulses.set(clientOf(id), state.watch(now + WAITER_TTL));

    const holder = state.holders.get(id);
    if (holder?.phase === 'offered') {
      state.top = Math.max(this.nowMicros, state.top + 1, floor + 1);
      Object.assign(holder, { phase: 'held', token: state.top, since: now, expires: 0, label });
    }
    if (holder?.phase !== 'held') {
      return { granted: false, retryIn: settled ? Math.min(state.sweepAt - now + 1, WAITER_TTL) : 0 };
    }
    holder.expires = state.watch(Math.max(holder.expires, now + lease));
    return { granted: true, token: holder.token };
  }

  private renew({ id, permits, lease, token, restore, label }: Renew): number {
    const { state, now } = this;
    let holder = state.holders.get(id);
    if (!holder && restore && !state.bars.has(id)) {
      state.queue.delete(id);
      holder = state.addHolder(id, {
        permits,
        phase: 'restored',
        token,
        since: now,
        expires: now + lease,
        label,
      });
    }
    if (holder?.phase !== 'held' && holder?.phase !== 'restored') return 0;

    const reply = holder.phase === 'held' ? holder.token : 0;
    holder.expires = Math.max(holder.expires, now + lease);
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

  private release({ id, token, keep, bar }: Release): number {
    const { state, now } = this;
    const holder = state.holders.get(id);
    const reply = holder?.phase === 'held' || holder?.phase === 'kept' ? holder.token : 0;
    state.queue.delete(id);
    state.top = Math.max(state.top, token);
    if (bar > 0) state.bars.set(id, state.watch(now + bar));

    const keeps = holder?.phase === 'held' && keep > 0;
    if (keeps) Object.assign(holder, { phase: 'kept', expires: state.watch(now + keep) });
    else if (holder && holder.phase !== 'kept') state.removeHolder(id, holder);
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
    for (const [id, { permits, phase, token, since, expires, label }] of state.holders) {
      if (phase === 'offered') reply.waiting++;
      else reply.holders.push({ id, permits, token, age: now - since, remaining: expires - now, label });
    }
    return reply;
  }
}
