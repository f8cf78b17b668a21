import { LockBusyError } from '../../errors.js';
import type { CallFacts, LockEvent } from '../../events.js';
import { STORE_TIMEOUT } from '../../stores/protocol.js';
import { modeOf, type Terms } from '../../terms.js';

/** How long a call whose wait is over stays for a first answer. Short of a store timeout, for timer lag. */
export const PATIENCE = STORE_TIMEOUT - 100;
/** The store always gets this long to answer, since a blocked event loop may have used up the patience. */
const LEAST_PATIENCE = 50;

let calls = 0;

/** One request for a lock by the app, with all of its keys under one deadline. */
export class Call {
  readonly id = ++calls;

  constructor(
    readonly keys: readonly string[],
    readonly terms: Terms,
    readonly signal: AbortSignal | undefined,
    readonly startedAt: number,
    /** For each key, the id of the handed-off grant that this call takes over. */
    readonly resumes?: ReadonlyMap<string, string>,
  ) {}

  get until(): number {
    return this.startedAt + this.terms.wait;
  }

  /** For how much longer the call may wait for an answer from the store. */
  patienceAt(time: number): number {
    return Math.max(LEAST_PATIENCE, this.until + PATIENCE - time);
  }

  facts(): CallFacts {
    return { call: this.id, keys: this.keys, name: this.terms.name, mode: modeOf(this.terms.permits) };
  }

  // The three events of a call that goes well are spelt out, since spreading `facts()` is many times slower.

  waiting(): LockEvent {
    const { id: call, keys, terms } = this;
    return { type: 'waiting', call, keys, name: terms.name, mode: modeOf(terms.permits) };
  }

  acquired(token: number, time: number): LockEvent {
    const { id: call, keys, terms } = this;
    const waited = time - this.startedAt;
    const resumed = this.resumes !== undefined;
    return {
      type: 'acquired',
      call,
      keys,
      name: terms.name,
      mode: modeOf(terms.permits),
      token,
      waited,
      resumed,
    };
  }

  released(token: number, heldFor: number): LockEvent {
    const { id: call, keys, terms } = this;
    return { type: 'released', call, keys, name: terms.name, mode: modeOf(terms.permits), token, heldFor };
  }

  failed(error: unknown, time: number): LockEvent {
    const facts = { waited: time - this.startedAt, ...this.facts() };
    if (!(error instanceof LockBusyError)) return { type: 'failed', error, ...facts };
    return { type: 'busy', method: this.terms.method, wait: this.terms.wait, ...facts };
  }
}
