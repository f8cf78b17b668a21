import type { Duration } from '../../lib/duration.js';
import { jobKey } from '../../lib/jobs/job-records.js';
import { parseName } from '../../lib/option-checks.js';
import { describeMethod } from '../decorators/wrap-method.js';
import { declare, type JobDeclaration, lockDirectCalls } from './declaration.js';
import { planTakeover, scheduledName } from './nest-schedule.js';

/** Options of `@SingletonCron`. */
export interface SingletonCronOptions {
  /** Names the job to all replicas. Default: the name given to its `@Cron` or `@Interval`, else `Class.method`. */
  name?: string;
  /** The zone that the expression is read in, such as `'Europe/Paris'`. Default: the process's. */
  timeZone?: string;
  /** Minutes ahead of UTC, in place of `timeZone`. */
  utcOffset?: number;
  /** Runs the latest missed tick once, after every replica or the store was down. Default: `false`. */
  catchUp?: boolean;
  /** This replica takes no ticks. Direct calls still work. Default: `false`. */
  disabled?: boolean;
  /** How long a replica that died mid-run keeps later ticks out. Default: the module's. */
  lease?: Duration;
  /** After this long a run loses its lock and its signal aborts, so that a stuck one does not stop the job for good. */
  maxHold?: Duration;
  /** How long a direct call waits for a run to end. Ticks do not queue. Default: the module's. */
  wait?: Duration;
}

/**
 * Runs each tick of a schedule on one replica, and never two runs at once.
 *
 * @param expression Five cron fields, or six with seconds first.
 */
export function SingletonCron(expression: string, options?: SingletonCronOptions): MethodDecorator;
/** Makes the method's `@Cron` or `@Interval` run each tick on one replica, and never two runs at once. */
export function SingletonCron(
  options?: Omit<SingletonCronOptions, 'timeZone' | 'utcOffset'>,
): MethodDecorator;
export function SingletonCron(
  expression: string | undefined,
  options?: SingletonCronOptions,
): MethodDecorator;
export function SingletonCron(first?: unknown, second?: SingletonCronOptions): MethodDecorator {
  const optionsFirst = typeof first === 'object' && first !== null && !(first instanceof Date);
  const expression = optionsFirst ? undefined : first;
  const options: SingletonCronOptions = (optionsFirst ? first : second) ?? {};

  return (prototype, property, descriptor) => {
    const decorated = describeMethod(prototype, property, descriptor);
    const nameFor = (instance: object): string =>
      parseName(
        'name',
        options.name ??
          (scheduledName(prototype, property) || `${instance.constructor.name}.${String(property)}`),
      );
    const { name = decorated.title, lease, maxHold, wait } = options;
    const locked = lockDirectCalls(prototype, property, descriptor, decorated, {
      resolveKey: (instance) => jobKey(nameFor(instance as object)),
      options: { name, lease, maxHold, wait },
    });
    const declaration: JobDeclaration = {
      kind: 'job',
      prototype,
      property,
      locked,
      expression,
      options,
      nameFor,
    };
    declare(declaration);
    planTakeover(declaration);
  };
}
