import { now } from '../../support/clock.js';
import type { DocumentBatch } from '../document/backlog.js';
import { parseDocument } from '../document/document.js';
import { Repeater } from '../document/repeater.js';
import type { Replies, Reply } from '../operations.js';
import { IDLE_WAITER_TTL, WAITER_TTL } from '../protocol.js';
import type { LockDocument } from '../rules/lock-state.js';
import type { StoreContext } from '../store.js';

const FIRST_DELAY = 4;
const LONGEST_DELAY = 50;
/** For keys on which this client is idle. Far less than the time that a roll call gives it. */
const IDLE_DELAY = 250;

/** Some locks as stored, by key, and the database's time in milliseconds. */
export interface StoredLocks {
  texts: Map<string, string | undefined>;
  time: number;
}

interface Wait {
  readonly ids: Set<string>;
  idle: boolean;
  /** The engine would have asked again by then if it still waited. */
  until: number;
}

/** Stands in for hints where the database sends none: reads the locks that this client waits for. */
export class OfferPoll {
  private readonly waits = new Map<string, Wait>();
  private readonly repeater = new Repeater(() => this.poll());
  private delay = FIRST_DELAY;
  private idlePolledAt = 0;
  private needed = true;

  constructor(
    private readonly read: (keys: string[]) => Promise<StoredLocks>,
    private readonly context: StoreContext,
  ) {}

  /** Learns from replies which requests wait. It does so also while it is not needed, in case it soon is. */
  note({ key, operations }: DocumentBatch, replies: readonly Reply[]): void {
    operations.forEach((operation, index) => {
      if (operation.type === 'release') this.forget(key, operation.id);
      if (operation.type !== 'acquire') return;
      const { id, callers, idle = false } = operation;
      if ((replies[index] as Replies['acquire']).granted || callers === 0) return this.forget(key, id);
      const ids = this.waits.get(key)?.ids ?? new Set();
      if (!ids.has(id)) this.delay = FIRST_DELAY;
      this.waits.set(key, { ids: ids.add(id), idle, until: now() + IDLE_WAITER_TTL });
      this.repeater.within(this.needed ? this.delay : IDLE_WAITER_TTL);
    });
  }

  /** Turns the polling on or off. Gives whether it was on. */
  setNeeded(needed: boolean): boolean {
    const before = this.needed;
    this.needed = needed;
    if (needed) this.repeater.within(0);
    return before;
  }

  stop(): void {
    this.repeater.stop();
  }

  private forget(key: string, id: string): void {
    const ids = this.waits.get(key)?.ids;
    if (ids?.delete(id) && ids.size === 0) this.waits.delete(key);
  }

  private async poll(): Promise<void> {
    const startedAt = now();
    for (const [key, { until }] of this.waits) if (until < startedAt) this.waits.delete(key);
    if (this.waits.size === 0) return;
    if (!this.needed) return this.repeater.within(IDLE_WAITER_TTL);
    const all = startedAt - this.idlePolledAt >= IDLE_DELAY;
    if (all) this.idlePolledAt = startedAt;
    this.delay = Math.min(this.delay * 1.5, LONGEST_DELAY);
    const due = new Map([...this.waits].filter(([, { idle }]) => all || !idle));
    try {
      const { texts, time } = await this.read([...due.keys()]);
      for (const [key, wait] of due) this.examine(key, wait, texts.get(key), time);
    } catch {
      // The engine asks again, and reports what fails.
      this.waits.clear();
      this.context.listener.resumed();
    }
    // A slow database is given at least as long a rest as it took.
    this.repeater.within(Math.max(this.delay, now() - startedAt));
  }

  private examine(key: string, wait: Wait, text: string | undefined, time: number): void {
    const { client, listener } = this.context;
    const { holders = [], pulses = [] } = text === undefined ? {} : parseDocument<LockDocument>(text);
    for (const [id] of holders) {
      if (!wait.ids.has(id)) continue;
      this.forget(key, id);
      listener.wake(key, id);
    }
    // A roll call shows as a pulse that was cut short.
    const aliveUntil = pulses.find(([name]) => name === client)?.[1] ?? 0;
    if (!wait.idle || wait.ids.size === 0 || aliveUntil > time + WAITER_TTL) return;
    wait.idle = false;
    listener.wake(key);
  }
}
