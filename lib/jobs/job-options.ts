import type { Duration } from '../duration.js';
import { checkOptionNames, parseCount, parseFlag } from '../option-checks.js';

const MOST_RETRIES = 100;

/** Options of a job. */
export interface JobOptions {
  /** The zone that the expression is read in, such as `'Europe/Paris'` or `'+08:00'`. Default: the process's. */
  timeZone?: string | undefined;
  /** Minutes ahead of UTC, in place of `timeZone`. */
  utcOffset?: number | undefined;
  /** Runs the latest missed tick once, after every replica or the store was down. Default: `false`. */
  catchUp?: boolean | undefined;
  /** How often a run whose replica died is run again by another, for the same tick. Default: `0`. */
  retryInterrupted?: number | undefined;
  /** This replica takes no ticks, but the job can still be run by hand. Default: `false`. */
  disabled?: boolean | undefined;
  /** How long a replica that died mid-run keeps later runs out. Default: the module's. */
  lease?: Duration | undefined;
  /** After this long a run loses its lock and its signal aborts, so that a stuck one does not stop the job for good. */
  maxHold?: Duration | undefined;
  /** How long a run by hand waits for another run to end. Ticks do not queue. Default: the module's. */
  wait?: Duration | undefined;
}

export const ZONE_OPTIONS: readonly string[] = ['timeZone', 'utcOffset'];

/** Checks the options that every job has. `others` are the names that `owner` takes besides. */
export function parseJobOptions(
  owner: string,
  options: JobOptions,
  others: readonly string[],
): { catchUp: boolean; disabled: boolean; retryInterrupted: number } {
  checkOptionNames(owner, options, [
    ...others,
    ...'catchUp retryInterrupted disabled lease maxHold wait'.split(' '),
  ]);
  return {
    catchUp: parseFlag('catchUp', options.catchUp ?? false),
    disabled: parseFlag('disabled', options.disabled ?? false),
    retryInterrupted: parseCount('retryInterrupted', options.retryInterrupted ?? 0, 0, MOST_RETRIES),
  };
}
