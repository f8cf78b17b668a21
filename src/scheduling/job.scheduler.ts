import { Inject, Injectable, Logger, type OnModuleInit, Optional } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import type { LockEngine } from '../../lib/engine/engine.js';
import { LockUsageError, toError } from '../../lib/errors.js';
import { Campaign } from '../../lib/jobs/campaign.js';
import { jobKey } from '../../lib/jobs/job-records.js';
import { Scheduler } from '../../lib/jobs/scheduler.js';
import { normalizeKeys } from '../../lib/keys.js';
import { parseFlag } from '../../lib/option-checks.js';
import { LOCK_ENGINE, LOCK_INTERCEPTOR, LOCK_OPTIONS } from '../constants.js';
import { interceptorOf } from '../decorators/binding.js';
import { type LockInterceptor, naming } from '../lock.interceptor.js';
import { callMethod, declarationsOf, type JobDeclaration, type Runner, setRunner } from './declaration.js';
import { findDeclared, type Found, Names } from './job.explorer.js';
import { JobFactory } from './job.factory.js';
import { isRegistry, type NestRegistry, takeOverSchedules } from './nest-schedule.js';

/** The scheduler of a Nest app, which finds the app's `@SingletonCron` and `@WhileLeader` methods. */
@Injectable()
export class JobScheduler extends Scheduler implements OnModuleInit {
  private readonly logger = new Logger('DistributedLock');
  private readonly names = new Names();
  private readonly runners = new Map<string, Runner>();
  private readonly enabled: boolean;
  private booted = false;

  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(LOCK_ENGINE) engine: LockEngine,
    @Inject(LOCK_INTERCEPTOR) private readonly interceptor: LockInterceptor,
    @Optional() @Inject(LOCK_OPTIONS) options?: { jobs?: unknown },
  ) {
    super(engine);
    this.enabled = parseFlag('jobs', options?.jobs ?? true);
    takeOverSchedules();
  }

  onModuleInit(): void {
    const { engine, interceptor } = this;
    const providers = this.discovery.getProviders();
    const registries = providers.filter(isRegistry);
    const interceptors = providers.filter(({ token }) => token === LOCK_INTERCEPTOR);
    const factory = new JobFactory({
      engine,
      scheduler: this,
      registries: registries.map(({ instance }) => instance as NestRegistry),
      warn: (message) => this.enabled && this.logger.warn(message),
    });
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

  override async start(): Promise<void> {
    if (!this.enabled) return;
    this.booted = true;
    await super.start();
  }

  /** Hears of each instance with jobs or leaders that Nest makes. */
  created(instance: object): void {
    if (!this.booted) return;
    for (const { property } of declarationsOf(instance)) {
      this.logger.error(
        `${instance.constructor.name}.${String(property)} will not be scheduled on an instance that was made after ` +
          'the boot. Move it to a module that is not loaded lazily.',
      );
    }
  }

  private addJob(found: Found<JobDeclaration>, factory: JobFactory): void {
    const { declaration, instance } = found;
    const name = declaration.nameFor(instance);
    const advice = `Both jobs are named ${JSON.stringify(name)}: give each its own name.`;
    if (this.names.take(jobKey(name), found, advice)) this.runners.set(name, factory.create(found));
    setRunner(instance, declaration.property, this.runners.get(name) as Runner);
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
        this.logger.error(
          `${title} failed, and tries to become leader again in ${retryIn} ms: ${message}`,
          stack,
        );
      },
    });
    this.addCampaign(campaign);
    setRunner(instance, property, {
      isCalling: () => campaign.lock !== undefined && campaign.lock === engine.current(),
    });
  }
}
