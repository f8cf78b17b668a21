import { AsyncResource } from 'node:async_hooks';
import { Inject, Injectable, Logger, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import type { LockEngine } from '../../lib/engine/engine.js';
import { Counter } from '../../lib/support/counter.js';
import { LockUsageError, toError } from '../../lib/errors.js';
import { Campaign } from '../../lib/jobs/campaign.js';
import { jobKey } from '../../lib/jobs/job-records.js';
import { StoreClock } from '../../lib/jobs/store-clock.js';
import { normalizeKeys } from '../../lib/keys.js';
import { LOCK_ENGINE, LOCK_INTERCEPTOR } from '../constants.js';
import { interceptorOf } from '../decorators/binding.js';
import { type LockInterceptor, naming } from '../lock.interceptor.js';
import { callMethod, declarationsOf, type JobDeclaration, setRunner } from './declaration.js';
import { findDeclared, type Found, Names } from './job.explorer.js';
import { JobFactory, type ScheduledJob } from './job.factory.js';
import { isRegistry, type NestRegistry, takeOverSchedules } from './nest-schedule.js';

/** A job as this process sees it. Times are milliseconds, and moments count from the epoch. */
export interface JobStatus {
  name: string;
  /** `undefined` while the job is off. */
  nextDue: number | undefined;
  /** From `nextDue` to the tick after it. */
  period: number | undefined;
}

/** Runs the app's `@SingletonCron` and `@WhileLeader` methods. */
@Injectable()
export class JobScheduler implements OnModuleInit {
  private readonly logger = new Logger('DistributedLock');
  private readonly names = new Names();
  private readonly jobs = new Map<string, ScheduledJob>();
  private readonly campaigns: Campaign[] = [];
  private readonly work = new Counter();
  private readonly clock: StoreClock;
  private started = false;
  private stopping: Promise<void> | undefined;

  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(LOCK_ENGINE) private readonly engine: LockEngine,
    @Inject(LOCK_INTERCEPTOR) private readonly interceptor: LockInterceptor,
  ) {
    this.clock = new StoreClock(engine.registry);
    takeOverSchedules();
  }

  onModuleInit(): void {
    const { engine, clock, work, interceptor } = this;
    const providers = this.discovery.getProviders();
    const registries = providers.filter(isRegistry);
    const interceptors = providers.filter(({ token }) => token === LOCK_INTERCEPTOR);
    const factory = new JobFactory(
      {
        engine,
        clock,
        work,
        scope: new AsyncResource('SingletonCron'),
        warn: (message) => this.logger.warn(message),
      },
      registries.map(({ instance }) => instance as NestRegistry),
    );
    for (const found of findDeclared(this.discovery)) {
      const { declaration, instance, title } = found;
      const owner = interceptorOf(instance, declaration.locked);
      if (!interceptors.some((each) => each.instance === owner)) {
        throw new LockUsageError(
          `${title} is on an instance that another app has. Give each app its own, with useFactory.`,
        );
      }
      // Where our module is imported twice, a method belongs to the one that its direct calls go through.
      if (owner !== interceptor) continue;
      naming(title, () =>
        declaration.kind === 'job' ? this.addJob({ ...found, declaration }, factory) : this.addLeader(found),
      );
    }
  }

  start(): void {
    if (this.stopping) return;
    this.started = true;
    for (const { trigger, disabled } of this.jobs.values()) if (!disabled) trigger.start();
    for (const campaign of this.campaigns) {
      this.work.add();
      void this.engine.detached(() => campaign.run()).then(() => this.work.done());
    }
  }

  /** Takes no more ticks, tells leaders to stop, and waits for what is running, at most for `shutdownTimeout`. */
  stop(): Promise<void> {
    for (const { trigger } of this.jobs.values()) trigger.stop();
    for (const campaign of this.campaigns) campaign.stop();
    return (this.stopping ??= this.engine.drain(this.work));
  }

  /** Hears of each instance with jobs or leaders that Nest makes. */
  created(instance: object): void {
    if (!this.started) return;
    for (const { property } of declarationsOf(instance)) {
      this.logger.error(
        `${instance.constructor.name}.${String(property)} will not be scheduled on an instance that was made after ` +
          'the boot. Move it to a module that is not loaded lazily.',
      );
    }
  }

  status(): JobStatus[] {
    return [...this.jobs.values()].map(({ job: { name }, trigger, disabled }) => {
      const timetable = disabled ? undefined : trigger.active();
      const next = timetable?.next(this.clock.now());
      const following = next && timetable?.next(next.at);
      return { name, nextDue: next?.at, period: following && following.at - next.at };
    });
  }

  private addJob(found: Found<JobDeclaration>, factory: JobFactory): void {
    const { declaration, instance } = found;
    const name = declaration.nameFor(instance);
    const advice = `Both jobs are named ${JSON.stringify(name)}: give each its own name.`;
    if (this.names.take(jobKey(name), found, advice)) this.jobs.set(name, factory.create(found));
    setRunner(instance, declaration.property, this.jobs.get(name) as ScheduledJob);
  }

  private addLeader(found: Found): void {
    const { declaration, instance, title } = found;
    const { engine } = this;
    const { locked, property } = declaration;
    const key = normalizeKeys(locked.resolveKey(instance, []));
    if (!key.every((each) => this.names.take(each, found, 'Give each @WhileLeader its own key.'))) return;

    const campaign = new Campaign(engine, {
      key,
      terms: this.interceptor.termsOf(locked),
      body: (lock) => callMethod(instance, property, lock),
      failed: (thrown, retryIn) => {
        const { message, stack } = toError(thrown);
        this.logger.error(`${title} failed, and stands for leader again in ${retryIn} ms: ${message}`, stack);
      },
    });
    this.campaigns.push(campaign);
    setRunner(instance, property, {
      isCalling: () => campaign.lock !== undefined && campaign.lock === engine.current(),
    });
  }
}
