import { randomUUID } from 'node:crypto';
import { interceptorOf } from '../decorators/binding.js';
import { PENDING_TAKEOVERS } from './constants.js';
import { type JobDeclaration, runnerOf } from './declaration.js';

// All that we know of the inside of @nestjs/schedule, which is optional and never imported. It holds for versions 3 to 12.
//
// ScheduleModule calls a method just as any caller would. To tell the two apart, the method's schedule is moved to a
// stand-in on the same class, which nobody else calls.

const TYPE = 'SCHEDULER_TYPE';
const NAME = 'SCHEDULER_NAME';
const CRON = 'SCHEDULE_CRON_OPTIONS';
const INTERVAL = 'SCHEDULE_INTERVAL_OPTIONS';
const TIMEOUT = 'SCHEDULE_TIMEOUT_OPTIONS';
/** Metadata of a stand-in. */
const TAKEN = 'nestjs-distributed-lock:schedule';

/** A `CronTime` of any version of `cron`. */
export interface NestCronTime {
  source: string | { valueOf(): number };
  sendAt(): { zoneName: string; offset: number };
}

/** A `CronJob` of any version of `cron`. */
export interface NestCronJob {
  cronTime: NestCronTime;
  isActive?: boolean;
  running?: boolean;
  lastDate(): Date | null | undefined;
}

/** The `SchedulerRegistry`. */
export interface NestRegistry {
  getCronJobs(): Map<string, NestCronJob>;
}

/** A method's `@Cron`, and how to know it in the `SchedulerRegistry`. */
export interface NestCron {
  time: NestCronTime['source'];
  timeZone: string | undefined;
  disabled: boolean;
  isNamed: (name: string) => boolean;
}

export type NestSchedule = NestCron | { period: unknown };

interface CronOptions {
  timeZone?: string;
  disabled?: boolean;
  cronTime: NestCronTime['source'];
  name?: string;
}

const pending = (): JobDeclaration[] =>
  ((globalThis as { [PENDING_TAKEOVERS]?: JobDeclaration[] })[PENDING_TAKEOVERS] ??= []);

/** The takeover has to wait, since a `@Cron` written above our decorator has not been applied yet. */
export function planTakeover(declaration: JobDeclaration): void {
  pending().push(declaration);
}

/** To be called before ScheduleModule looks for schedules, which it does in `onModuleInit`. */
export function takeOverSchedules(): void {
  for (const declaration of pending().splice(0)) takeOver(declaration);
}

/** The `@Cron` or `@Interval` of a method that has been taken over. */
export function scheduleOf({ prototype, property }: JobDeclaration): NestSchedule | undefined {
  return metadataOf(TAKEN, prototype, standInName(property));
}

export function scheduledName(prototype: object, property: string | symbol): string | undefined {
  return metadataOf(NAME, prototype, property);
}

export function isRegistry(provider: { token: unknown }): boolean {
  return typeof provider.token === 'function' && provider.token.name === 'SchedulerRegistry';
}

function takeOver({ prototype, property, locked }: JobDeclaration): void {
  const read = <T>(key: string): T | undefined => metadataOf(key, prototype, property);
  const cron = read<CronOptions>(CRON);
  const interval = read<{ timeout: unknown }>(INTERVAL);
  // A method has one type only, so with several of these decorators it is unclear which one counts.
  if ([cron, interval, read(TIMEOUT)].filter(Boolean).length > 1 || !(cron ?? interval)) return;

  const standIn = function (this: unknown): unknown {
    // Throws in an app without our module.
    interceptorOf(this, locked);
    return runnerOf(this, property)?.fired?.();
  };
  const write = (key: string, value: unknown): void => Reflect.defineMetadata(key, value, standIn);
  for (const key of [TYPE, NAME, INTERVAL]) write(key, read(key));
  if (cron) {
    // A job without a name gets a random one, as it would have, but one that can be found again.
    const stem = `${locked.title} ${randomUUID()} `;
    let count = 0;
    write(CRON, {
      ...cron,
      get name() {
        return cron.name || stem + ++count;
      },
    });
    write(TAKEN, {
      time: cron.cronTime,
      timeZone: cron.timeZone,
      disabled: Boolean(cron.disabled),
      isNamed: (name) => name === cron.name || name.startsWith(stem),
    } satisfies NestCron);
  } else {
    write(TAKEN, { period: interval?.timeout });
  }
  Object.defineProperty(prototype, standInName(property), {
    value: standIn,
    configurable: true,
    writable: true,
  });
  Reflect.deleteMetadata(TYPE, methodOf(prototype, property) as object);
}

function standInName(property: string | symbol): string {
  return `${String(property)} (tick)`;
}

function methodOf(prototype: object, property: string | symbol): object | undefined {
  return Object.getOwnPropertyDescriptor(prototype, property)?.value as object | undefined;
}

function metadataOf<T>(key: string, prototype: object, property: string | symbol): T | undefined {
  const method = methodOf(prototype, property);
  return method && (Reflect.getMetadata(key, method) as T | undefined);
}
