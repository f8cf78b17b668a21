import type { CallFacts } from '../events.js';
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
    /** The holds around the caller. */
    readonly frame: Frame | undefined,
  ) {}

  get until(): number {
    return this.startedAt + this.terms.wait;
  }

  facts(): CallFacts {
    return { call: this.id, keys: this.keys, name: this.terms.name, mode: modeOf(this.terms.permits) };
  }
}
