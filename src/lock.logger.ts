import { Inject, Injectable, Logger } from '@nestjs/common';
import ms from 'ms';
import type { LockEngine } from '../lib/engine/engine.js';
import { LockLostError, toError } from '../lib/errors.js';
import { contained, type LockEvent, type SkipReason } from '../lib/events.js';
import { jobKey } from '../lib/jobs/job-records.js';
import type { LockHolder } from '../lib/lock.js';
import { visible, visibleKey } from '../lib/visible-text.js';
import { LOCK_ENGINE } from './constants.js';
import { LogThrottle } from './log-throttle.js';

const KEYS_SHOWN = 3;
/** Of a call that gave up, this many keys are looked up to find a holder. */
const KEYS_INSPECTED = 20;
const SKIPS: Record<Exclude<SkipReason, 'paused'>, string> = {
  overlap: 'an earlier run has not ended.',
  unavailable: 'the lock store is unavailable.',
  stalled: 'the process or the store stood still until the next tick was due.',
};

interface Line {
  level: 'log' | 'warn' | 'error';
  /** Called only for a line that is written. */
  text: () => string;
}

/** Sends trouble to Nest's logger, without flooding it. */
@Injectable()
export class LockLogger {
  private readonly logger = new Logger('DistributedLock');
  private readonly throttle = new LogThrottle();

  constructor(@Inject(LOCK_ENGINE) private readonly engine: LockEngine) {
    engine.events.subscribe((event) => this.log(event), {
      routine: false,
      onClose: () => this.throttle.flush(),
    });
  }

  private log(event: LockEvent): void {
    const line = lineFor(event);
    if (!line) return;
    // Down and up are counted together, so that the last line about the store is always the true one.
    const kind = event.type.startsWith('store-') ? 'store' : `${event.type} ${line.level}`;
    const subject = 'job' in event ? event.job : 'name' in event ? event.name : '';
    // Contained, because a summary is written from a timer.
    const write = contained(async (repeats: number) => {
      // A summary comes seconds later, when the holder may be another.
      const holders = event.type === 'busy' && repeats === 0 ? await this.describeHolders(event.keys) : '';
      const text =
        visible(line.text() + holders) + (repeats > 1 ? ` (the last of ${repeats} such events)` : '');
      const stack = event.type === 'job-failed' && (event.error as Partial<Error> | null | undefined)?.stack;
      if (typeof stack === 'string') this.logger.error(text, stack.split('\n').map(visible).join('\n'));
      else this.logger[line.level](text);
    });
    this.throttle.offer(kind, subject, write);
  }

  /** Asks the store, so it is called only for a line that is written. */
  private async describeHolders(keys: readonly string[]): Promise<string> {
    const locks = await Promise.all(
      keys.slice(0, KEYS_INSPECTED).map((key) => this.engine.registry.inspect(key).catch(() => null)),
    );
    const lock = locks.find((each) => each?.holders.length);
    if (!lock) return '';
    const { method, host, pid, age, handedOff } = lock.holders[0] as LockHolder;
    const others = lock.holders.length > 1 ? `, and by ${lock.holders.length - 1} more` : '';
    const state = handedOff ? 'was handed off' : 'is held';
    return ` ${visibleKey(lock.key)} ${state} by ${method} on ${host} (pid ${pid}, taken ${ms(Math.round(age))} ago)${others}.`;
  }
}

function lineFor(event: LockEvent): Line | undefined {
  const error = (text: Line['text']): Line => ({ level: 'error', text });
  const warn = (text: Line['text']): Line => ({ level: 'warn', text });
  switch (event.type) {
    case 'lost':
      return error(
        () =>
          `${title(event)}: ${new LockLostError(event.keys, event.reason, undefined, event.forcedBy).message}`,
      );
    case 'busy':
      // With `wait: 0`, busy is an answer that the caller has asked for.
      if (event.wait === 0) return undefined;
      // Replicas compete for a job's lock at every tick, and a tick that is skipped has its own line.
      if (event.keys[0]?.startsWith(jobKey(''))) return undefined;
      return warn(
        () => `${title({ name: event.method, keys: event.keys })} gave up after waiting ${ms(event.wait)}.`,
      );
    case 'renewal-failed':
      return warn(
        () => `${title({ name: event.name, keys: [event.key] })} was not renewed: ${event.error.message}`,
      );
    case 'held-too-long':
      return warn(() => `${title(event)} has been held for ${ms(Math.round(event.heldFor))}.`);
    case 'ran-unlocked':
      return warn(() => `${title(event)} ran unlocked: ${event.error.message}`);
    case 'store-down':
      return error(() => `The lock store is down: ${event.error.message}`);
    case 'store-up':
      return { level: 'log', text: () => `The lock store is back after ${ms(Math.round(event.downFor))}.` };
    case 'job-failed':
      return error(() => `Job ${event.job} failed: ${toError(event.error).message}`);
    case 'job-delayed':
      return warn(
        () =>
          `Job ${event.job} waits with the tick of ${new Date(event.tick).toISOString()}: ${event.error.message}`,
      );
    case 'job-interrupted':
      return warn(
        () =>
          `Job ${event.job} runs the tick of ${new Date(event.tick).toISOString()} again: it was interrupted on ${event.replica}.`,
      );
    case 'job-skipped': {
      const { reason } = event;
      if (reason === 'paused') return undefined;
      return (reason === 'overlap' ? warn : error)(
        () =>
          `Job ${event.job} skipped the tick of ${new Date(event.tick).toISOString()}: ` +
          (event.error?.message ?? SKIPS[reason]),
      );
    }
    default:
      return undefined;
  }
}

function title({ name, keys }: { name: string; keys: readonly string[] }): string {
  const more = keys.length > KEYS_SHOWN ? ` and ${keys.length - KEYS_SHOWN} more` : '';
  return `${name} on ${keys.slice(0, KEYS_SHOWN).map(visibleKey).join(', ')}${more}`;
}
