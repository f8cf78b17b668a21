import { Inject, Injectable, Logger } from '@nestjs/common';
import type { LockEngine } from '../lib/engine/engine.js';
import type { LockEvent } from '../lib/events.js';
import { LOCK_ENGINE } from './constants.js';

/** Sends trouble to Nest's logger. */
@Injectable()
export class LockLogger {
  private readonly logger = new Logger('DistributedLock');

  constructor(@Inject(LOCK_ENGINE) engine: LockEngine) {
    engine.events.subscribe((event) => this.log(event), { routine: false });
  }

  private log(event: LockEvent): void {
    if (event.type === 'store-down') this.logger.error(`The lock store is down: ${event.error.message}`);
    if (event.type === 'ran-unlocked') this.logger.warn(`${event.name} ran unlocked: ${event.error.message}`);
  }
}
