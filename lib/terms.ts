import { hostname } from 'node:os';
import { type Duration, parseDuration } from './duration.js';
import { LockUsageError } from './errors.js';
import type { LockHolder, LockMode } from './lock.js';
import { checkOptionNames, parseChoice, parseCount, parseFlag, parseName } from './option-checks.js';
import { EXCLUSIVE, MIN_LEASE, READ } from './stores/protocol.js';

/** Options of one lock call. */
export interface LockOptions {
  /** The longest wait for the lock. `0` asks once, `Infinity` never gives up. Default: the module's. */
  wait?: Duration;
  /** How long a dead holder blocks others. A live one renews it. Default: the module's. */
  lease?: Duration;
  /** A hard cap on the hold: after it the lock is lost, even if the body still runs. */
  maxHold?: Duration;
  /** Others stay out this long even if the body ends sooner, unless it throws. The caller is not delayed. */
  minHold?: Duration;
  /** `'read'` shares the lock with other readers. Default: `'exclusive'`. */
  mode?: 'exclusive' | 'read';
  /** At most this many holders at once. Where callers disagree, the smallest number applies. */
  permits?: number;
  /** Strict arrival order across all processes. Default: `false`. */
  fair?: boolean;
  /**
   * What a call does when its call chain already holds the key: `true` enters, `false` fails at once, and `'wait'`
   * queues like a call from another request. Default: `true`.
   */
  reentrant?: boolean | 'wait';
  /** With `false` an exclusive lock ends with its call, also in a transaction or `deferRelease`. Default: `true`. */
  keepUntilCommit?: boolean;
  /** Names the lock in events and metrics. Default: the key template. Never put an id in it. */
  name?: string;
  /** Cancels the wait. The call rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** What a duplicate does: reject with `LockDuplicateError`, give `undefined`, or give what the function returns. */
export type DuplicateAction = 'throw' | 'skip' | (() => unknown);

/** Options of a call that runs once. */
export interface RunOnceOptions<Action extends DuplicateAction = DuplicateAction> extends Omit<
  LockOptions,
  'mode' | 'permits'
> {
  /** How long a success keeps later calls on the key from running, up to 400 days. Default: 24 h. */
  remember?: Duration;
  /** What a call does when an earlier one has succeeded. Default: `'throw'`. */
  onDuplicate?: Action;
}

/** Options of `resume`. The ticket fixes the keys and the mode, and there is nothing to wait for. */
export type ResumeOptions = Pick<
  LockOptions,
  'lease' | 'maxHold' | 'minHold' | 'keepUntilCommit' | 'name' | 'signal'
>;

/** Checked options, with every default filled in. */
export interface Terms {
  readonly wait: number;
  readonly lease: number;
  readonly maxHold: number;
  readonly minHold: number;
  /** How many may hold the lock at once: `EXCLUSIVE`, a semaphore's number, or `READ`. */
  readonly permits: number;
  readonly fair: boolean;
  readonly reentrant: boolean | 'wait';
  readonly keepUntilCommit: boolean;
  readonly name: string;
  /** The method that takes the lock, or else `name`. */
  readonly method: string;
  /** Who holds, as the store keeps it for `inspect`. */
  readonly label: string;
  /** A hold that is meant to last is never reported as held too long. */
  readonly lasting?: boolean;
}

type Owner = Pick<LockHolder, 'host' | 'pid' | 'method'>;

export const MAX_PERMITS = 1_000_000;
const UNNAMED = 'unnamed';
const HOST = hostname();
const OPTION_NAMES =
  'wait lease maxHold minHold mode permits fair reentrant keepUntilCommit name signal'.split(' ');

export const DEFAULT_TERMS: Terms = {
  wait: 10_000,
  lease: 30_000,
  maxHold: Infinity,
  minHold: 0,
  permits: EXCLUSIVE,
  fair: false,
  reentrant: true,
  keepUntilCommit: true,
  name: UNNAMED,
  method: UNNAMED,
  label: writeLabel(UNNAMED),
};

/** Checks `options` and lays them over `base`. `method` is what `inspect` shows as the holder. */
export function resolveTerms(base: Terms, options: LockOptions, method?: string): Terms {
  checkOptionNames('A lock call', options, OPTION_NAMES);
  const { wait, lease, maxHold, minHold, fair, reentrant, keepUntilCommit, signal } = options;
  if (
    signal !== undefined &&
    typeof (signal as Partial<AbortSignal> | null)?.addEventListener !== 'function'
  ) {
    throw new LockUsageError('signal must be an AbortSignal, such as new AbortController().signal.');
  }
  const name = options.name === undefined ? base.name : parseName('name', options.name);
  const terms: Terms = {
    wait: wait === undefined ? base.wait : parseDuration('wait', wait, { infinite: true }),
    lease: lease === undefined ? base.lease : parseDuration('lease', lease, { min: MIN_LEASE }),
    maxHold:
      maxHold === undefined
        ? base.maxHold
        : parseDuration('maxHold', maxHold, { min: MIN_LEASE, infinite: true }),
    minHold: minHold === undefined ? base.minHold : parseDuration('minHold', minHold),
    permits: resolvePermits(base, options),
    fair: fair === undefined ? base.fair : parseFlag('fair', fair),
    reentrant: reentrant === undefined ? base.reentrant : parseReentrant(reentrant),
    keepUntilCommit:
      keepUntilCommit === undefined ? base.keepUntilCommit : parseFlag('keepUntilCommit', keepUntilCommit),
    name,
    method: method ?? name,
    label: method === undefined && name === base.name ? base.label : writeLabel(method ?? name),
  };
  if (terms.minHold > terms.maxHold) {
    throw new LockUsageError(
      `minHold (${terms.minHold} ms) must not be above maxHold (${terms.maxHold} ms).`,
    );
  }
  return terms.lease <= terms.maxHold ? terms : { ...terms, lease: terms.maxHold };
}

function parseReentrant(value: unknown): boolean | 'wait' {
  if (typeof value === 'boolean') return value;
  const choice = parseChoice('reentrant', value, ['true', 'false', 'wait']);
  return choice === 'wait' ? choice : choice === 'true';
}

function resolvePermits(base: Terms, { mode, permits }: LockOptions): number {
  const reads =
    mode === undefined ? base.permits === READ : parseChoice('mode', mode, ['exclusive', 'read']) === 'read';
  if (permits === undefined) return reads ? READ : EXCLUSIVE;
  if (reads)
    throw new LockUsageError('A read lock has no permits. Leave out either permits or the read mode.');
  return parseCount('permits', permits, 1, MAX_PERMITS);
}

export function modeOf(permits: number): LockMode {
  return permits === EXCLUSIVE ? 'exclusive' : permits === READ ? 'read' : 'semaphore';
}

function writeLabel(method: string): string {
  return JSON.stringify([HOST, process.pid, method]);
}

export function readLabel(label: string): Owner {
  const [host, pid, method] = JSON.parse(label) as [string, number, string];
  return { host, pid, method };
}
