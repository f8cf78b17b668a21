import type { LockEngine } from '../engine/engine.js';
import { LockUsageError } from '../errors.js';
import { MEMORY } from './host.js';

const RENEW_AFTER = 86_400_000;

/** Tells apps apart. */
export interface AppName {
  /** The name in its package.json. */
  readonly package: string;
  /** In a monorepo with one package.json, its folder under `apps/`. Unknown for a program outside that folder. */
  readonly project?: string | undefined;
}

/**
 * Keeps a default job name, such as `TasksService.handleCron`, for the first app that used it. Two apps under one name
 * would take each other's ticks. A second name for the second app is no way out: it may be the first app under a new
 * package name, and the job would then run twice.
 */
export class NameOwner {
  private confirmedAt = -Infinity;

  constructor(
    private readonly engine: LockEngine,
    private readonly job: string,
    private readonly app: AppName,
  ) {}

  /** Rejects with `LockUsageError` if another app has the name. It asks the store at most once a day. */
  async confirm(): Promise<void> {
    const { registry, clock } = this.engine;
    if (clock.now() - this.confirmedAt < RENEW_AFTER) return;
    const key = `owner:${this.job}`;
    const before = await registry.readRecord(key);
    const value = JSON.stringify({
      format: 1,
      ...this.app,
      ...(before.version > 0 && this.check(before.value)),
    });
    this.check((await registry.advanceRecord(key, before.version + 1, value, MEMORY)).value);
    this.confirmedAt = clock.now();
  }

  /** Gives the stored owner, if it is this app. */
  private check(stored: string): AppName {
    const owner = JSON.parse(stored) as AppName;
    const { app, job } = this;
    const projectsDiffer = owner.project && app.project && owner.project !== app.project;
    if (owner.package === app.package && !projectsDiffer) return owner;
    throw new LockUsageError(
      `The job name ${JSON.stringify(job)} belongs to the app ${show(owner)} on this store, and this app is ` +
        `${show(app)}. The two would take each other's ticks. Give this job its own name, or this app its own ` +
        `prefix. If it is the same job, as after a package was renamed, set { name: ${JSON.stringify(job)} }.`,
    );
  }
}

function show(app: AppName): string {
  return JSON.stringify(app.project ? `${app.package}/apps/${app.project}` : app.package);
}
