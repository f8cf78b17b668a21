import { LockBusyError } from '../errors.js';
import type { CallFacts, LockEvent } from '../events.js';
import { modeOf, type Terms } from '../terms.js';
import type { Frame } from './frame.js';
import { now } from './schedule.js';

let calls = 0;

/** One request for a lock by the app, with all of its keys under one deadline. */
export class Call {
  readonly id = ++calls;
  readonly startedAt = now();

  constructor(
    readonly keys: readonly string[],
    readonly terms: Terms,
    readonly signal: AbortSignal | undefined,
    /** The holds around the caller, until the call has entered. */
    public frame: Frame | undefined,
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
    return { type: 'acquired', call, keys, name: terms.name, mode: modeOf(terms.permits), token, waited };
  }

  released(token: number, heldFor: number): LockEvent {
    const { id: call, keys, terms } = this;
    return { type: 'released', call, keys, name: terms.name, mode: modeOf(terms.permits), token, heldFor };
  }

  failed(error: unknown): LockEvent {
    const facts = { waited: now() - this.startedAt, ...this.facts() };
    return error instanceof LockBusyError ? { type: 'busy', ...facts } : { type: 'failed', error, ...facts };
  }
}
