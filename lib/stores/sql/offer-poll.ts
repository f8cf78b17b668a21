import { now } from '../../support/clock.js';
import type { Job } from '../document/backlog.js';
import { holderIds } from '../document/document.js';
import type { Replies, Reply } from '../operations.js';
import { WAITER_TTL } from '../protocol.js';
import type { StoreListener } from '../store.js';
import { Repeater } from './repeater.js';

const FIRST_DELAY = 4;
const LONGEST_DELAY = 50;

/** Stands in for hints where the database sends none: reads the locks this client waits for, looking for offers. */
export class OfferPoll {
  private readonly waiting = new Map<string, { key: string; until: number }>();
  private readonly repeater = new Repeater(() => this.poll());
  private delay = FIRST_DELAY;

  constructor(
    /** Gives the stored text of each of these locks that has any. */
    private readonly read: (keys: string[]) => Promise<string[]>,
    private readonly listener: StoreListener,
  ) {}

  /** Learns from the replies to a job which requests wait. */
  note({ key, operations }: Job, replies: readonly Reply[]): void {
    operations.forEach((operation, index) => {
      if (operation.type === 'release') this.waiting.delete(operation.id);
      if (operation.type !== 'acquire') return;
      const { id, callers } = operation;
      if ((replies[index] as Replies['acquire']).granted || callers === 0)
        return void this.waiting.delete(id);
      if (!this.waiting.has(id)) this.delay = FIRST_DELAY;
      this.waiting.set(id, { key, until: now() + WAITER_TTL });
      this.repeater.within(this.delay);
    });
  }

  stop(): void {
    this.repeater.stop();
  }

  private async poll(): Promise<void> {
    const startedAt = now();
    for (const [id, { until }] of this.waiting) if (until < startedAt) this.waiting.delete(id);
    if (this.waiting.size === 0) return;
    this.delay = Math.min(this.delay * 1.5, LONGEST_DELAY);
    try {
      const keys = new Set([...this.waiting.values()].map(({ key }) => key));
      for (const id of (await this.read([...keys])).flatMap(holderIds)) {
        const key = this.waiting.get(id)?.key;
        if (key === undefined) continue;
        this.waiting.delete(id);
        this.listener.wake(key, id);
      }
    } catch {
      // The engine asks again by itself, and reports what fails.
      this.waiting.clear();
    }
    // A slow database is given at least as long a rest as it took.
    this.repeater.within(Math.max(this.delay, now() - startedAt));
  }
}
