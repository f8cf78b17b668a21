import { setImmediate as nextTurn } from 'node:timers/promises';
import { Test } from '@nestjs/testing';
import { DistributedLockModule, listJobs, LockService, MemoryLockStore } from 'nestjs-distributed-lock';
import { FaultyStore } from '../../lib/testing/faulty-store.js';
import { LOCK_ENGINE } from '../../src/constants.js';

export const iso = (time: number) => new Date(time).toISOString().replace('.000Z', 'Z');

/** The apps of each test: they share a store, and are closed after it. */
export function useApps() {
  const apps = [];
  const fleet = {
    store: new MemoryLockStore(),
    /** The job events of all apps, but for `job-delayed`. */
    events: [],
    warnings: [],
    errors: [],
    ticks: (type = 'job-ran') =>
      fleet.events.filter((each) => each.type === type).map(({ tick }) => iso(tick)),
    jobs: (app) => listJobs(app.get(LOCK_ENGINE).registry),

    async boot(providers, { imports = [], ...options }: { imports?; [option: string]: unknown } = {}) {
      const { events, warnings, errors } = fleet;
      const app = await Test.createTestingModule({
        imports: [...imports, DistributedLockModule.forRoot({ store: fleet.store, ...options })],
        providers,
      })
        .setLogger({
          log() {},
          warn: (text) => warnings.push(text),
          error: (text) => errors.push(String(text)),
        })
        .compile();
      apps.push(app);
      app
        .get(LockService)
        .events$.subscribe((event) => /^job-(?!delayed)/.test(event.type) && events.push(event));
      return app.init();
    },
  };
  beforeEach(() =>
    Object.assign(fleet, { store: new MemoryLockStore(), events: [], warnings: [], errors: [] }),
  );
  afterEach(async () => {
    let closed = false;
    const closing = Promise.allSettled(apps.splice(0).map((app) => app.close())).then(() => (closed = true));
    // A run that a test has left hanging is given up after shutdownTimeout, which is fake time too.
    if ('clock' in setTimeout) await passUntil(() => closed, 1000);
    await closing;
    jest.useRealTimers();
  });
  return fleet;
}

let stoodStill = 0;

/** Moves the time of all apps behind a wire on, while no timer fires. */
export function standStill(time: number) {
  stoodStill += time;
  jest.setSystemTime(Date.now() + time);
}

/** One replica's way to the store, which a test can break. */
export function wireTo(store) {
  const clock = {
    now: () => store.clock.now() + stoodStill,
    wallTime: () => store.clock.wallTime(),
    setTimer: (delay, callback) => store.clock.setTimer(delay, callback),
    defer: (callback) => store.clock.defer(callback),
    uniqueId: () => store.clock.uniqueId(),
  };
  return Object.defineProperty(new FaultyStore(store), 'clock', { value: clock });
}

/** Lets the store answer whatever is under way. It takes turns of the event loop, not time. */
export async function settle() {
  for (let turn = 0; turn < 2; turn++) await nextTurn();
}

/** Turns jest's fake clock, and lets the work of each step finish before the next. */
export async function pass(time: number, step = time) {
  await settle();
  for (let left = time; left > 0; left -= step) {
    await jest.advanceTimersByTimeAsync(Math.min(step, left));
    await settle();
  }
}

/** Turns the fake clock until `condition` gives something truthy. */
export async function passUntil(condition: () => unknown, step = 50) {
  await settle();
  for (let steps = 0; !(await condition()); steps++) {
    if (steps > 2000) throw new Error(`Still not true after ${steps * step} ms: ${condition}`);
    await pass(step);
  }
}

export function fakeClock(start: string) {
  jest.useFakeTimers({ now: new Date(start) });
}
