import type { Lock, LockEngine } from 'nestjs-distributed-lock/core';
import type { Link } from './link.js';
import type { CallPlan, Fault } from './scenario.js';
import type { Span, VirtualClock } from './virtual-clock.js';

/** One simulated process. */
export interface Process {
  readonly name: string;
  readonly clock: VirtualClock;
  readonly link: Link;
  readonly engine: LockEngine;
  /** The faults that have struck it. */
  readonly faults: Fault['kind'][];
  killedAt?: number;
  closedAt?: number;
  /** Keys on which the store may have dropped its hold without its knowing. Only fencing helps there. */
  readonly forgotten: Set<string>;
}

/** A transaction. Times are true times. */
export interface Scope {
  readonly within: Scope | undefined;
  /** The calls whose locks it keeps. */
  readonly kept: Call[];
  /** When it was told to end. */
  leftAt?: number;
  endedAt?: number;
  committed?: boolean;
}

/** One call, as far as it has come. Times are true times. */
export interface Call {
  readonly name: string;
  readonly process: Process;
  readonly plan: CallPlan;
  readonly keys: readonly string[];
  /** 1 for an exclusive lock and `Infinity` for a read lock. */
  readonly permits: number;
  /** The call from whose body it was made. */
  readonly caller: Call | undefined;
  readonly scope: Scope | undefined;
  /** The call whose ticket it presents. */
  readonly resumes: Call | undefined;
  readonly startedAt: number;
  cancelledAt?: number;
  enteredAt?: number;
  lock?: Lock;
  /** Whether its signal has aborted, if it listens. */
  aborted?: boolean;
  leftAt?: number;
  heldToTheEnd?: boolean;
  /** The scope that keeps its lock after its body. */
  keptBy?: Scope;
  /** From when it tried to hand its lock off, until the `ttl` ends. */
  handOff?: Span;
  /** The time for which its ticket surely keeps the lock, if it got one. */
  ticket?: Span;
  /** Its `held` has been seen to be false. */
  seenLost?: boolean;
  /** A rival that was inside while this call counted on its lock. */
  intruder?: Call;
  endedAt?: number;
  /** `'resolved'`, `'threw'`, `'cancelled'` or the code of an error. */
  outcome?: string;
}

/** Whether `call` was made, directly or not, from the body of `outer`, and so may re-enter its lock. */
export function isInside(call: Call, outer: Call) {
  if (call.plan.options.reentrant === 'wait') return false;
  for (let each = call.caller; each; each = each.caller) if (each === outer) return true;
  return false;
}

export const outermost = (scope: Scope | undefined): Scope =>
  scope?.within ? outermost(scope.within) : scope;

/** The scope itself while its work goes on, or else the nearest around it that is still open. */
export const firstOpen = (scope: Scope | undefined): Scope | undefined =>
  scope?.leftAt === undefined ? scope : firstOpen(scope.within);

/** Until when a call may have had its keys: its body, its scope, its ticket and its `minHold` all count. */
export function freeAt(call: Call) {
  const { endedAt = Infinity, enteredAt, keptBy, handOff, plan } = call;
  if (enteredAt === undefined) return endedAt;
  let scopeEnd = 0;
  for (let scope = keptBy; scope; scope = scope.within)
    scopeEnd = Math.max(scopeEnd, scope.endedAt ?? Infinity);
  return Math.max(
    endedAt,
    scopeEnd,
    handOff ? handOff.to + endedAt - handOff.from : 0,
    enteredAt + (plan.options.minHold ?? 0) * 1.01,
  );
}
