import { Random } from './random.js';
import { Timeline } from './timeline.js';

/** When every simulation starts: a Monday at noon, in milliseconds since the epoch. */
export const EPOCH = Date.UTC(2027, 0, 4, 12);

export type Rule =
  | 'exclusion'
  | 'tokens'
  | 'loss'
  | 'resolved'
  | 'minHold'
  | 'maxHold'
  | 'outcome'
  | 'deadline'
  | 'delay'
  | 'order'
  | 'once'
  | 'hand-off'
  | 'jobs'
  | 'events'
  | 'leftovers'
  | 'progress'
  | 'crash';

/** What the parts of one simulation share, and what comes of it. */
export class World {
  readonly timeline = new Timeline();
  readonly random: Random;
  readonly violations: { rule: Rule; detail: string }[] = [];
  /** The situations that the run has reached, to show that the scenarios do reach them. */
  readonly reached = new Set<string>();
  /** Every message and every step of a call, if it was asked for. */
  readonly trace: string[] | undefined;

  constructor(seed: number, traced: boolean) {
    this.random = new Random(seed);
    this.trace = traced ? [] : undefined;
  }

  get now() {
    return this.timeline.now;
  }

  object(rule: Rule, detail: string) {
    this.violations.push({ rule, detail });
    this.log(`VIOLATION of ${rule}: ${detail}`);
  }

  log(text: string) {
    this.trace?.push(`${this.now.toFixed(3).padStart(10)} ${text}`);
  }
}
