import type { Registry } from '../engine/registry.js';

/** Never written: reading any record tells the store's time. */
const CLOCK = 'clock';

/** Follows the store's clock, the one that all replicas share. */
export class StoreClock {
  /** How far the store is ahead of this process. */
  offset = 0;
  /** Whether the store has ever answered. Until then, `offset` is 0. */
  known = false;
  private pending: { sentAt: number; reply: Promise<number> } | undefined;

  constructor(private readonly registry: Registry) {}

  /** An estimate, good for setting a timer. The local clock may have been set since the last `read`. */
  now(): number {
    return Date.now() + this.offset;
  }

  /** Asks the store for its time, and corrects `offset`. Callers in the same millisecond share the question. */
  read(): Promise<number> {
    const sentAt = Date.now();
    if (this.pending?.sentAt === sentAt) return this.pending.reply;
    const reply = this.registry
      .readRecord(CLOCK)
      .then(({ now }) => {
        // The store read its clock between question and answer. An offset that fits both stays, so it does not jitter.
        this.offset = Math.min(Math.max(this.offset, now - Date.now()), now - sentAt);
        this.known = true;
        return now;
      })
      .finally(() => {
        if (this.pending?.reply === reply) this.pending = undefined;
      });
    this.pending = { sentAt, reply };
    return reply;
  }
}
