import { LockBusyError } from '../../errors.js';
import type { CallFacts, LockEvent } from '../../events.js';
import { modeOf, type Terms } from '../../terms.js';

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
