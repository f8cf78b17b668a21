import type { LockOptions } from 'nestjs-distributed-lock/core';

export const KEYS = ['a', 'b', 'c'];
/** Far longer than most scenarios, so that a grant that was left behind is still there at their end. */
export const LONG_LEASE = 30_000;

/** A call, and what its body does. */
export interface CallPlan {
  delay: number;
  keys: string[];
  options: LockOptions & { wait: number; lease: number; minHold?: number; maxHold?: number };
  via: 'withLock' | 'acquire' | 'runOnce';
  remember?: number;
  detached?: boolean;
  cancelAfter?: number;
  /** The body listens to its signal, and with `'release'` also lets go when it aborts. */
  onAbort?: 'listen' | 'release';
  /** Nobody looks at its `held` or `signal`, which would enforce its deadline. Only its outcome is judged. */
  blind?: boolean;
  work: number;
  /** The work blocks the event loop. */
  blocks?: boolean;
  throws?: boolean;
  nested: Step[];
  /** Otherwise the nested calls may outlive the body. */
  awaitsNested?: boolean;
  /** In place of the release. Each of `resumers` tries the ticket. */
  handOff?: { ttl: number; resumers: { process: number; plan: CallPlan }[] };
}

/** A transaction, with the calls that are made in it. */
export interface ScopePlan {
  delay: number;
  via: 'deferRelease' | 'openScope';
  steps: Step[];
  parallel: boolean;
  /** How long it goes on after its calls. */
  work: number;
  throws: boolean;
}

export type Step = CallPlan | ScopePlan;

const LINK_FAULTS = [
  ...['refuse', 'fail', 'lose-reply', 'drop', 'drop-reply', 'late', 'reorder', 'repeat'],
  ...['lose-hints', 'unsubscribe'],
] as const;
const OTHER_FAULTS = ['stall', 'stall', 'stall', 'kill', 'kill', 'close', 'revoke', 'restart'] as const;

export const ALL_FAULTS = [...LINK_FAULTS, ...OTHER_FAULTS];

export interface Fault {
  kind: (typeof ALL_FAULTS)[number] | 'failover';
  process: number;
  /** It strikes at a time, or in the middle of an exchange: when the store has sent so many hints or replies. */
  on: 'time' | 'hint' | 'reply';
  at: number;
  lasts: number;
  /** The operations that a link fault affects, and how many of them. */
  types: string[];
  share: number;
}

export interface JobPlan {
  period: number;
  work: number[];
  lease: number;
  retryInterrupted: number;
  lasts: number;
  pause?: { at: number; lasts: number; process: number };
  runNow?: { at: number; process: number };
}

export interface Scenario {
  theme: string;
  /** `latency`: one way, to the store. `released`: its operations are applied by the released rules. */
  processes: { latency: number; released: boolean }[];
  /** How far behind a replica is, if there is one. */
  replicaLag?: number;
  /** Each makes its steps one after the other. */
  callers: { process: number; steps: Step[] }[];
  job?: JobPlan;
  faults: Fault[];
  /** Whether some body blocks its event loop. */
  blocks: boolean;
}
