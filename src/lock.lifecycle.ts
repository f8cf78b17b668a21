import { Inject, Injectable, type OnApplicationBootstrap, type OnApplicationShutdown } from '@nestjs/common';
import type { LockEngine } from '../lib/engine/engine.js';
import { LOCK_ENGINE } from './constants.js';

/** Ties the engine to the life of the app. */
@Injectable()
export class LockLifecycle implements OnApplicationBootstrap, OnApplicationShutdown {
  constructor(@Inject(LOCK_ENGINE) private readonly engine: LockEngine) {}

  /** Connects ahead of the first call. A store that is down does not stop the boot: it is logged as an event. */
  onApplicationBootstrap(): void {
    this.engine.ping().catch(() => undefined);
  }

  /** The last hook, because requests need locks until the HTTP server has drained. */
  onApplicationShutdown(): Promise<void> {
    return this.engine.close();
  }
}
