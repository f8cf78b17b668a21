import { AsyncResource } from 'node:async_hooks';
import type { Clock, Timer } from '../../lib/support/clock.js';
import { EPOCH, type World } from './world.js';

/** Within the 1% that a holder's deadline allows for. */
const DRIFT = 0.008;

export interface Span {
  from: number;
  to: number;
}

/** The clock and the event loop of one process. While it is stalled, its timers and messages pile up. */
export class VirtualClock implements Clock {
  readonly stalls: Span[] = [];
  /** Timers that have neither fired nor been cancelled. */
  timers = 0;
  private readonly origin: number;
  private readonly rate: number;
  private readonly wallError: number;
  private ids = 0;
  private backlog: { timers: (() => void)[]; messages: (() => void)[] } | undefined;
  private stalledBy = 0;

  constructor(
    private readonly world: World,
    readonly name: string,
  ) {
    const { random } = world;
    this.origin = random.fraction() * 1e7;
    this.rate = 1 + random.pick([0, 0, DRIFT, -DRIFT]);
    this.wallError = random.pick([0, 0, 300, -300, 90_000, -90_000]);
  }

  get stalled() {
    return this.backlog !== undefined;
  }

  now() {
    return this.origin + this.world.now * this.rate;
  }

  wallTime() {
    return Math.floor(EPOCH + this.wallError + this.world.now * this.rate);
  }

  /** As in Node, it counts whole milliseconds, can be almost one early, and keeps the async context of its maker. */
  setTimer(delay: number, callback: () => void): Timer {
    const context = new AsyncResource('VirtualTimer');
    const wait = Math.max(1, Math.trunc(Math.min(delay, 2 ** 31 - 1)) || 1);
    let pending = true;
    const cancel = () => {
      if (pending) this.timers--;
      pending = false;
      entry.run = undefined;
    };
    const fire = () => {
      if (!pending) return;
      if (this.backlog) return void this.backlog.timers.push(fire);
      cancel();
      context.runInAsyncScope(callback);
    };
    const entry = this.world.timeline.after(
      wait / this.rate + this.world.random.fraction() * 1.4 - 0.9,
      fire,
    );
    this.timers++;
    return { cancel, keepAlive: () => undefined };
  }

  defer(callback: () => void) {
    const context = new AsyncResource('VirtualImmediate');
    this.receive(0, () => context.runInAsyncScope(callback));
  }

  uniqueId() {
    return `${this.name}-${++this.ids}`.padEnd(12, '_');
  }

  /** Runs `callback` after `delay`, or when the process runs again. */
  receive(delay: number, callback: () => void) {
    const arrive = () => (this.backlog ? this.backlog.messages.push(arrive) : callback());
    this.world.timeline.after(delay, arrive);
  }

  sleep(delay: number) {
    return new Promise<void>((resolve) => this.receive(delay, resolve));
  }

  /** Code that blocks the event loop: what awaits this goes on before any timer or message. */
  block(duration: number) {
    return new Promise<void>((resolve) => {
      const resume = this.stall();
      this.backlog.timers.unshift(resolve);
      this.world.timeline.after(duration, resume);
    });
  }

  /** Stops the process. Gives the function that lets it go on. */
  stall() {
    const { world } = this;
    const span = { from: world.now, to: Infinity };
    this.stalls.push(span);
    this.stalledBy++;
    this.backlog ??= { timers: [], messages: [] };
    world.log(`${this.name} stalls`);
    return () => {
      span.to = world.now;
      if (--this.stalledBy > 0) return;
      const { timers, messages } = this.backlog;
      this.backlog = undefined;
      world.log(`${this.name} goes on`);
      // It may have stopped in either phase of the event loop.
      const [first, ...rest] = timers;
      const tasks = world.random.chance(0.7) ? [...timers, ...messages] : [first, ...messages, ...rest];
      for (const task of tasks) if (task) this.receive(0, task);
    };
  }

  /** For how long the process stood still between two true times. */
  stalledFor(from: number, to: number) {
    let sum = 0;
    for (const stall of this.stalls) sum += Math.max(0, Math.min(to, stall.to) - Math.max(from, stall.from));
    return sum;
  }
}
