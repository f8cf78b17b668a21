import type { JobOptions } from '../../lib/jobs/job-options.js';
import { jobKey } from '../../lib/jobs/job-records.js';
import { parseName } from '../../lib/option-checks.js';
import { describeMethod } from '../decorators/wrap-method.js';
import { declare, type JobDeclaration, lockDirectCalls } from './declaration.js';
import { planTakeover, scheduledName } from './nest-schedule.js';

/** Options of `@SingletonCron`. */
export interface SingletonCronOptions extends JobOptions {
  /** Names the job to all replicas. Default: the name given to its `@Cron` or `@Interval`, else `Class.method`. */
  name?: string | undefined;
}

/**
 * Runs each tick of a schedule on one replica, and never two runs at once.
 *
 * @param expression Five cron fields, six with seconds first, or seven with the year last.
 * @throws LockUsageError at boot, if the expression or an option is wrong.
 * @example
 * ```ts
 * class ReportJobs {
 *   @SingletonCron('0 2 * * *', { name: 'shop.report', timeZone: 'Europe/Paris' })
 *   async nightly(): Promise<void> {}
 * }
 * ```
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
    const givenName = (): string | undefined =>
      options.name ?? (scheduledName(prototype, property) || undefined);
    const nameFor = (instance: object): string =>
      parseName('name', givenName() ?? `${instance.constructor.name}.${String(property)}`);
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
      hasDefaultName: () => givenName() === undefined,
    };
    declare(declaration);
    planTakeover(declaration);
  };
}
