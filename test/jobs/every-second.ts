import { Inject } from '@nestjs/common';
import { LockService, SingletonCron } from 'nestjs-distributed-lock';
import { fakeClock, useApps, wireTo } from './apps.js';

export const START = Date.parse('2026-06-01T12:00Z');

/** Replicas of a job that ticks every second of a fake clock. */
export function useEverySecond() {
  const fleet = useApps();
  beforeEach(() => fakeClock('2026-06-01T12:00Z'));

  const summary = () =>
    fleet.events.map(({ type, tick, reason }) => [(tick - START) / 1000, reason ?? type].join(' ')).sort();

  async function replica(
    body: (locks: LockService, ...args) => unknown,
    { expression = '* * * * * *', ...jobOptions }: Record<string, unknown> = {},
    options = {},
  ) {
    class Tasks {
      constructor(@Inject(LockService) readonly locks: LockService) {}

      @SingletonCron(expression as string, { timeZone: 'UTC', ...jobOptions })
      run(...args) {
        return body(this.locks, ...args);
      }
    }
    const wire = wireTo(fleet.store);
    const app = await fleet.boot([Tasks], { store: wire, ...options });
    return { app, wire, tasks: app.get(Tasks), Tasks };
  }

  return { fleet, summary, replica };
}
