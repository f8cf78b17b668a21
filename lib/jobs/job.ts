import type { JobHost } from './host.js';
import { JobReporter } from './job-reporter.js';
import { JobRunner, type JobTask } from './job-runner.js';
import { type AppName, NameOwner } from './name-owner.js';
import { RetryWatch } from './retry-watch.js';
import { TickQueue } from './tick-queue.js';
import type { Timetable } from './timetable.js';
import type { Trigger, TriggerTarget } from './trigger.js';

export interface JobDefinition extends JobTask {
  /** It may give no trigger, for a job without a schedule. */
  readonly createTrigger: (job: TriggerTarget) => Trigger | undefined;
  /** The trigger is never started. */
  readonly disabled: boolean;
  /** Given where the name is a default, which another app may have by chance. */
  readonly app?: AppName | undefined;
}

/** One job in one process. Its trigger says when a tick is due, its queue claims the tick, and its runner runs it. */
export class Job implements TriggerTarget {
  readonly name: string;
  readonly trigger: Trigger | undefined;
  readonly queue: TickQueue;
  readonly runner: JobRunner;
  readonly reporter: JobReporter;
  readonly owner: NameOwner | undefined;
  private readonly disabled: boolean;
  private readonly watch: RetryWatch | undefined;

  constructor(
    readonly host: JobHost,
    definition: JobDefinition,
  ) {
    const { name, app, retryInterrupted, createTrigger, disabled } = definition;
    this.name = name;
    this.disabled = disabled;
    const reporter = (this.reporter = new JobReporter(host.engine.events, name));
    const runner = (this.runner = new JobRunner(host, definition, reporter));
    const owner = (this.owner = app && !disabled ? new NameOwner(host.engine, name, app) : undefined);
    const isOn = (): boolean => this.timetable() !== undefined;
    const watch = (this.watch = retryInterrupted
      ? new RetryWatch(host, definition, runner, isOn)
      : undefined);
    this.queue = new TickQueue(host, { name, runner, reporter, owner, watch });
    this.trigger = createTrigger(this);
  }

  /** Its timetable, unless it is off in this process. */
  timetable(): Timetable | undefined {
    return this.disabled ? undefined : this.trigger?.active();
  }

  start(): void {
    if (this.disabled) return;
    this.trigger?.start();
    this.watch?.start();
  }

  stop(): void {
    this.trigger?.stop();
    this.queue.stop();
    this.watch?.stop();
  }
}
