import { Inject, Injectable } from '@nestjs/common';
import * as terminus from '@nestjs/terminus';
import type { LockEngine } from '../../lib/engine/engine.js';
import { now } from '../../lib/support/clock.js';
import { toError } from '../../lib/errors.js';
import { LOCK_ENGINE } from '../constants.js';

/** `responseTime` is in milliseconds. */
export type LockHealth = { status: 'up'; responseTime: number } | { status: 'down'; message: string };

/** Tells Terminus whether the store can serve locks. Add it to the providers of the module with the check. */
@Injectable()
export class LockHealthIndicator {
  /** @internal */
  constructor(@Inject(LOCK_ENGINE) private readonly engine: LockEngine) {}

  /** Asks the store, and reports under `key` within one store timeout (2 s). */
  async pingCheck<Key extends string = 'locks'>(key = 'locks' as Key): Promise<Record<Key, LockHealth>> {
    const report = (health: LockHealth): Record<Key, LockHealth> =>
      ({ [key]: health }) as Record<Key, LockHealth>;
    const startedAt = now();
    try {
      await this.engine.ping();
      return report({ status: 'up', responseTime: Math.round(now() - startedAt) });
    } catch (error) {
      const { message } = toError(error);
      const causes = report({ status: 'down', message });
      // Terminus 10 counts whatever is returned as healthy, and 12 answers whatever is thrown with a 500.
      if ('HealthIndicatorService' in terminus) return causes;
      throw Object.assign(new Error(message), { isHealthCheckError: true, causes });
    }
  }
}
