import type { JobHost } from './host.js';
import type { JobReporter } from './job-reporter.js';
import type { TickQueue } from './tick-queue.js';
import type { Timetable } from './timetable.js';

/** What makes a job's ticks come due in this process. */
export interface Trigger {
  start(): void;
  /** No tick comes due from now on. */
  stop(): void;
  /** Its timetable, unless it has been switched off. */
  active(): Timetable | undefined;
}

/** The job, as its trigger sees it. */
export interface TriggerTarget {
  readonly name: string;
  readonly host: JobHost;
  readonly queue: TickQueue;
  readonly reporter: JobReporter;
}
