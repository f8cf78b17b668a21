import type { LockEngine } from '../engine/engine.js';
import { LockUnavailableError } from '../errors.js';
import type { LockKey } from '../keys.js';
import type { InterruptibleLock, Lock } from '../lock.js';
import { sleep } from '../support/clock.js';
import type { Terms } from '../terms.js';

const FIRST_BACK_OFF = 100;
const LONGEST_BACK_OFF = 30_000;
/** After a body that returned by itself, so that one that returns at once does not spin. */
const REST = 1000;

export interface CampaignDefinition {
  readonly key: LockKey;
  readonly terms: Terms;
  readonly body: (lock: Lock) => unknown;
  /** Hears why the body or the campaign failed, and how soon it is tried again. */
  readonly failed: (error: unknown, retryIn: number) => void;
}

/** Runs a body whenever this process can get its lock, until it is stopped. */
export class Campaign {
  /** The lock, while this process leads. */
  lock: Lock | undefined;
  private readonly stopping = new AbortController();
  private failures = 0;

  constructor(
    private readonly engine: LockEngine,
    private readonly definition: CampaignDefinition,
  ) {}

  /** Resolves once it has been stopped and has let the lock go. Never rejects. */
  async run(): Promise<void> {
    const { signal } = this.stopping;
    while (!signal.aborted) await sleep(this.engine.clock, await this.lead(), signal);
  }

  /** Aborts the leader's signal. The lock is kept until the body ends, so that no successor overlaps with it. */
  stop(): void {
    const reason = new LockUnavailableError('The app is shutting down.', [], 'closed');
    this.stopping.abort(reason);
    (this.lock as InterruptibleLock | undefined)?.interrupt(reason);
  }

  /** Waits for the lock and leads. Gives how long to pause before trying again. */
  private async lead(): Promise<number> {
    const { key, terms, body, failed } = this.definition;
    const { signal } = this.stopping;
    const { clock } = this.engine;
    let toldToStop = false;

    const underLock = async (lock: Lock): Promise<unknown> => {
      if (signal.aborted) return;
      const since = clock.now();
      this.lock = lock;
      try {
        return await body(lock);
      } finally {
        this.lock = undefined;
        toldToStop = lock.signal.aborted;
        if (clock.now() - since > LONGEST_BACK_OFF) this.failures = 0;
        // Whatever the body left running must not go on under the next leader.
        (lock as InterruptibleLock).interrupt(undefined);
      }
    };

    try {
      await this.engine.withTerms(key, underLock, { ...terms, wait: Infinity, lasting: true }, signal);
      this.failures = 0;
      return REST;
    } catch (error) {
      // Throwing is how most code answers an aborted signal, and a loss has an event of its own.
      if (toldToStop || (signal.aborted && error === signal.reason)) return FIRST_BACK_OFF;
      const backOff = Math.min(FIRST_BACK_OFF * 2 ** this.failures++, LONGEST_BACK_OFF);
      failed(error, backOff);
      return backOff;
    }
  }
}
