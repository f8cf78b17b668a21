import type { StoredHolder } from '../operations.js';
import { EXCLUSIVE, TOKEN_RANGE } from '../protocol.js';

/**
 * `offered`: set aside for a waiter, which has yet to claim it. `held`: in use. `kept`: released, but others
 * stay out for its minHold. `restored`: put back after the store lost it, only to keep others out.
 */
export type Phase = 'offered' | 'held' | 'kept' | 'restored';

export interface Holder {
  permits: number;
  phase: Phase;
  token: number;
  since: number;
  expires: number;
  label: string;
  /** It is `kept` until an acquire resumes it. */
  handedOff?: true;
}

export interface Waiter {
  permits: number;
  callers: number;
  /** What it takes to grant the lock before the waiter asks again. Without it, the waiter gets an offer. */
  early?: { askedAt: number; lease: number; label: string };
}

/** A holder as `inspect` shows it. */
export function describeHolder(id: string, holder: Holder, now: number): StoredHolder {
  const { permits, token, since, expires, label, handedOff } = holder;
  return {
    id,
    permits,
    token,
    age: now - since,
    remaining: expires - now,
    label,
    ...(handedOff && { handedOff }),
  };
}

/** A `LockState` as plain data, for stores that keep it as JSON. */
export interface LockDocument {
  format: 1;
  top: number;
  holders: [string, Holder][];
  queue: [string, Waiter][];
  pulses: [string, number][];
  bars: [string, number][];
}

/** All that a store knows about one key. A thing has expired once the clock is past its time. */
export class LockState {
  /** The largest token known to be given out. */
  top = 0;
  /** Nothing expires sooner, so most operations need not look at every holder. */
  sweepAt = Infinity;
  /** A holder has come or gone since the last roll call. Each operation ends with one if so. */
  holdersChanged = false;
  readonly holders = new Map<string, Holder>();
  /** In order of arrival. */
  readonly queue = new Map<string, Waiter>();
  /** Until when each waiting client counts as alive. */
  readonly pulses = new Map<string, number>();
  /** Until when each id is refused. */
  readonly bars = new Map<string, number>();
  private readonly holdersByPermits = new Map<number, number>();

  static fromDocument(document: LockDocument): LockState {
    if ((document.format as number) !== 1)
      throw new Error('A lock is stored in a format this version cannot read.');
    const state = new LockState();
    state.top = document.top;
    for (const [id, holder] of document.holders) state.addHolder(id, holder);
    for (const [id, waiter] of document.queue) state.queue.set(id, waiter);
    for (const [client, until] of document.pulses) state.pulses.set(client, state.watch(until));
    for (const [id, until] of document.bars) state.bars.set(id, state.watch(until));
    state.holdersChanged = false;
    return state;
  }

  toDocument(): LockDocument {
    const { top, holders, queue, pulses, bars } = this;
    return { format: 1, top, holders: [...holders], queue: [...queue], pulses: [...pulses], bars: [...bars] };
  }

  /** The one rule of sharing: fewer holders than the smallest `permits` among them and the newcomer. */
  admits(permits: number): boolean {
    return this.holders.size < Math.min(permits, ...this.holdersByPermits.keys());
  }

  addHolder(id: string, holder: Holder): Holder {
    this.holders.set(id, holder);
    this.count(holder.permits, 1);
    this.watch(holder.expires);
    return holder;
  }

  removeHolder(id: string, holder: Holder): void {
    this.holders.delete(id);
    this.count(holder.permits, -1);
  }

  /** Removes a holder that cannot say which of its tokens it used. */
  evictHolder(id: string, holder: Holder): void {
    if (holder.phase === 'held' && holder.permits === EXCLUSIVE) {
      this.top = Math.max(this.top, holder.token + TOKEN_RANGE);
    }
    this.removeHolder(id, holder);
  }

  queueFirst(id: string, waiter: Waiter): void {
    const others = [...this.queue];
    this.queue.clear();
    this.queue.set(id, waiter);
    for (const [other, place] of others) this.queue.set(other, place);
  }

  /** Makes sure that a sweep comes once `time` has passed. */
  watch(time: number): number {
    this.sweepAt = Math.min(this.sweepAt, time);
    return time;
  }

  sweep(now: number): void {
    if (now <= this.sweepAt) return;
    this.sweepAt = Infinity;
    for (const [id, holder] of this.holders) {
      if (holder.expires < now) this.evictHolder(id, holder);
      else this.watch(holder.expires);
    }
    for (const times of [this.pulses, this.bars]) {
      for (const [name, until] of times) {
        if (until < now) times.delete(name);
        else this.watch(until);
      }
    }
  }

  /** Whether the state can be forgotten: nobody holds or waits, and the clock has passed every token. */
  isBlank(nowMicros: number): boolean {
    return this.holders.size + this.queue.size + this.bars.size === 0 && this.top < nowMicros;
  }

  /** When the state can be forgotten if nobody touches it again. */
  expiresAt(): number {
    let last = Math.ceil((this.top + (this.holders.size > 0 ? TOKEN_RANGE : 0)) / 1000);
    for (const { expires } of this.holders.values()) last = Math.max(last, expires);
    for (const until of this.bars.values()) last = Math.max(last, until);
    if (this.queue.size > 0) for (const until of this.pulses.values()) last = Math.max(last, until);
    return last;
  }

  private count(permits: number, change: number): void {
    this.holdersChanged = true;
    const count = (this.holdersByPermits.get(permits) ?? 0) + change;
    if (count > 0) this.holdersByPermits.set(permits, count);
    else this.holdersByPermits.delete(permits);
  }
}
