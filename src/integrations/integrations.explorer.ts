import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import type { LockEngine } from '../../lib/engine/engine.js';
import { LOCK_ENGINE } from '../constants.js';
import { clsTransactional } from './cls-transactional.js';
import type { Integration, IntegrationContext } from './integration.js';
import { cqrs, eventEmitter } from './listeners.js';
import { MethodHooks } from './method-hooks.js';
import { mikroOrm } from './mikro-orm.js';
import { Transactions } from './transactions.js';
import { typeOrm } from './typeorm.js';

const INTEGRATIONS: readonly Integration[] = [clsTransactional, typeOrm, mikroOrm, eventEmitter, cqrs];

/** Finds the transaction and event libraries among the app's providers. An app without them is not touched. */
@Injectable()
export class IntegrationsExplorer implements OnModuleInit {
  private readonly context: IntegrationContext;

  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(LOCK_ENGINE) engine: LockEngine,
  ) {
    const hooks = new MethodHooks();
    this.context = { engine, hooks, transactions: new Transactions(engine) };
    engine.events.subscribe(() => undefined, { routine: false, onClose: () => hooks.removeAll() });
    // The classes are known before their instances, so a transaction in any `onModuleInit` is followed too.
    for (const { token, metatype } of discovery.getProviders()) {
      for (const type of [token, metatype])
        if (typeof type === 'function') this.offer(type.prototype as object | undefined);
    }
  }

  onModuleInit(): void {
    for (const instance of new Set(this.discovery.getProviders().map((each): unknown => each.instance))) {
      if (typeof instance === 'object' && instance)
        this.offer(Object.getPrototypeOf(instance) as object | null, instance);
    }
  }

  private offer(prototype: object | null | undefined, instance?: object): void {
    if (prototype) for (const integration of INTEGRATIONS) integration(this.context, prototype, instance);
  }
}
