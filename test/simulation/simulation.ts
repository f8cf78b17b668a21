import { AsyncLocalStorage } from 'node:async_hooks';
import { LockEngine } from '../../lib/engine/engine.js';
import { clientOf, IDLE_WAITER_TTL, STORE_TIMEOUT } from '../../lib/stores/protocol.js';
import { Caller } from './caller.js';
import type { Call, Process } from './history.js';
import { Jobs } from './jobs.js';
import { Link } from './link.js';
import { PLANTED_BUGS } from './planted-bugs.js';
import { Safety } from './safety.js';
import { type Fault, KEYS, LONG_LEASE, type Scenario } from './scenario.js';
import { GRACE, Server } from './server.js';
import { type Remains, Service } from './service.js';
import { drawScenario, type Theme } from './themes.js';
import { VirtualClock } from './virtual-clock.js';
import { World } from './world.js';

export interface Settings {
  trace?: boolean;
  theme?: Theme;
  bug?: keyof typeof PLANTED_BUGS;
}

/** Far more than any scenario needs. */
const TIME_LIMIT = 400_000;
const SHUTDOWN_TIMEOUT = 100;
/** Node 20 makes a symbol for each async context. Using the same ones again saves a fifth of the time. */
const SLOTS = Array.from({ length: 12 }, () => Symbol());
const ALL_KEYS = [...KEYS, 'cron:report'];

/** Draws the scenario of a seed, plays it, and judges it. The same seed gives the same run, step for step. */
export async function simulate(seed: number, settings: Settings = {}) {
  const world = new World(seed, settings.trace ?? false);
  const scenario = drawScenario(world.random, settings.theme);
  const crash = (error) => world.object('crash', String(error?.stack ?? error));
  let finished = false;
  process.on('unhandledRejection', crash);
  await freeingContexts(() => {
    new Simulation(world, scenario, settings).play().then(() => (finished = true), crash);
    return world.timeline.run().catch(crash);
  });
  process.off('unhandledRejection', crash);
  if (!finished && world.violations.length === 0) world.object('progress', 'an engine never closed');
  return { scenario, violations: world.violations, reached: world.reached, trace: world.trace };
}

/** A killed process never disables its async contexts, and each one left over would slow every later promise down. */
async function freeingContexts(work: () => Promise<void>) {
  const { run } = AsyncLocalStorage.prototype;
  const used = new Set<AsyncLocalStorage<unknown>>();
  AsyncLocalStorage.prototype.run = function (...args) {
    if (!used.has(this)) this['kResourceStore'] = SLOTS[used.size];
    used.add(this);
    return run.apply(this, args);
  };
  try {
    await work();
  } finally {
    AsyncLocalStorage.prototype.run = run;
    for (const storage of used) storage.disable();
  }
}

class Simulation {
  private readonly server: Server;
  private readonly processes: Process[];
  private readonly calls: Call[] = [];
  private readonly caller: Caller;
  private readonly jobs: Jobs | undefined;
  private readonly struck: Fault['kind'][] = [];
  private readonly remains: Remains[] = [];
  /** For each process, the calls that its events have begun and not ended. */
  private readonly openCalls = new Map<Process, number>();
  private faultsEndAt = 0;
  private over = false;

  constructor(
    private readonly world: World,
    private readonly scenario: Scenario,
    { bug }: Settings,
  ) {
    this.server = new Server(world, scenario.replicaLag);
    this.processes = scenario.processes.map((place, index) => {
      const name = `p${index}`;
      const clock = new VirtualClock(world, name);
      const link = new Link(world, this.server, clock, place);
      const store = bug ? PLANTED_BUGS[bug].plant(link) : link;
      const engine = new LockEngine({ store, shutdownTimeout: SHUTDOWN_TIMEOUT });
      return { name, clock, link, engine, faults: [], forgotten: new Set() };
    });
    const keepsPromises = !scenario.faults.some(({ kind }) =>
      ['restart', 'failover', 'revoke'].includes(kind),
    );
    this.caller = new Caller(world, this.calls, new Safety(world, this.calls, keepsPromises), this.processes);
    this.jobs = scenario.job && new Jobs(world, scenario.job, this.processes);
  }

  async play() {
    const { world, scenario, processes, jobs } = this;
    // An engine takes a shorter path while nobody listens.
    for (const process of processes) if (world.random.chance(0.3)) this.countEvents(process);
    this.planFaults();
    for (const { process, steps } of scenario.callers)
      void this.caller.follow(steps, { process: processes[process] });
    await jobs?.play();
    if (!(await this.callsEnded())) {
      const waiting = this.calls.filter(({ endedAt, process }) => endedAt === undefined && !isDead(process));
      world.object('progress', `these never ended: ${waiting.map(({ name }) => name)}`);
    }
    this.over = true;
    if (jobs) await Promise.all(processes.filter((each) => !isDead(each)).map((each) => jobs.stop(each)));

    const running = Math.max(0, ...(scenario.job?.work ?? []));
    const settling = running + (this.struck.length > 0 ? STORE_TIMEOUT + 1000 : 100);
    await world.timeline.sleep(Math.max(0, this.faultsEndAt - world.now) + settling);
    new Service(world, scenario, this.calls, this.struck, this.remains).check();
    jobs?.check(this.struck, this.faultsEndAt);
    this.checkStore();

    const living = processes.filter((each) => !isDead(each));
    await Promise.all(living.map((process) => this.close(process)));
    for (const process of living) {
      if (this.openCalls.get(process) && !process.faults.includes('close'))
        world.object('events', `a call of ${process.name} has no last event`);
      if (process.clock.timers > 0) world.object('leftovers', `${process.name} has closed, but has a timer`);
    }
  }

  private callsEnded() {
    const { caller, processes, world } = this;
    return new Promise<boolean>((resolve) => {
      const limit = world.timeline.after(TIME_LIMIT, () => resolve(false));
      caller.onProgress = () => {
        if (processes.some((process) => caller.unfinished.get(process) > 0 && !isDead(process))) return;
        limit.run = undefined;
        resolve(true);
      };
      caller.onProgress();
    });
  }

  private planFaults() {
    const { faults } = this.scenario;
    const sent = { hint: 0, reply: 0 };
    const strikeAfter = (delay: number, fault: Fault) =>
      this.world.timeline.after(delay, () => this.over || this.strike(fault, this.processes[fault.process]));
    for (const fault of faults) if (fault.on === 'time') strikeAfter(fault.at, fault);
    this.server.onSent = (what) => {
      sent[what]++;
      for (const fault of faults) {
        if (fault.on !== what || fault.at !== sent[what]) continue;
        strikeAfter(this.world.random.pick([0, 0, 0.5, 4]), fault);
        if (what === 'hint') this.world.reached.add(`${fault.kind} in a hand-over`);
      }
    };
  }

  private strike(fault: Fault, process: Process) {
    const { world, server } = this;
    const { kind, lasts } = fault;
    if (isDead(process) && kind !== 'restart' && kind !== 'failover') return;
    world.log(`FAULT ${kind} ${process.name} ${lasts} ms`);
    this.struck.push(kind);
    // What a fault holds up arrives within its duration.
    this.faultsEndAt = Math.max(this.faultsEndAt, world.now + Math.max(2 * lasts, GRACE));
    if (kind === 'failover') return server.failOver(world.random.chance(0.3));
    if (kind === 'restart') return this.restart();
    if (kind === 'revoke') return this.revoke();

    process.faults.push(kind);
    if (kind === 'kill') return this.kill(process);
    if (kind === 'close') return process.clock.receive(0, () => void this.close(process));
    if (kind === 'stall') return world.timeline.after(lasts, process.clock.stall());
    process.link.begin(fault);
    world.timeline.after(lasts, () => process.link.end(fault));
  }

  /** Holders put their locks back within the grace, unless they have trouble of their own. */
  private restart() {
    this.server.restartEmpty();
    const { faults, blocks } = this.scenario;
    const restarts = faults.filter(({ kind }) => kind === 'restart' || kind === 'failover').length;
    for (const [index, { forgotten }] of this.processes.entries()) {
      const troubled = faults.some(({ kind, process }) => process === index && kind !== 'restart');
      if (troubled || blocks || restarts > 1) for (const key of ALL_KEYS) forgotten.add(key);
    }
  }

  private revoke() {
    const { server } = this;
    for (const key of ALL_KEYS) {
      for (const id of [...(server.primary.lock(key, server.micros)?.holders.keys() ?? [])]) {
        this.ownerOf(id).forgotten.add(key);
        server.apply({ type: 'revoke', key, id }, false, () => undefined);
      }
    }
  }

  private kill(process: Process) {
    const { world, server } = this;
    const from = (process.killedAt = world.now);
    process.link.cut = true;
    process.clock.stall();
    this.caller.onProgress();
    const lease = Math.max(
      ...this.calls.filter((call) => call.process === process).map(({ plan }) => plan.options.lease),
    );
    // Once what it had sent has arrived.
    world.timeline.after(4, () => {
      for (const key of KEYS) {
        for (const [id, { expires, phase }] of server.primary.lock(key, server.micros)?.holders ?? []) {
          const left = expires - server.micros / 1000;
          const to = world.now + (phase === 'kept' ? left : Math.min(left, lease));
          if (this.ownerOf(id) === process && phase !== 'offered') this.remains.push({ key, from, to });
        }
      }
    });
  }

  private async close(process: Process) {
    process.closedAt ??= this.world.now;
    await this.jobs?.stop(process);
    await process.engine.close();
  }

  private ownerOf(id: string) {
    const link = this.server.clients.get(clientOf(id));
    return this.processes.find((process) => process.link === link);
  }

  private countEvents(process: Process) {
    const changes = { waiting: 1, busy: -1, failed: -1, released: -1 };
    process.engine.events.subscribe(({ type }) => {
      this.openCalls.set(process, (this.openCalls.get(process) ?? 0) + (changes[type] ?? 0));
    });
  }

  /** A process that knows of every doubt takes back all it had. What others leave goes within a lease. */
  private checkStore() {
    const { server, world } = this;
    const unknowing = ['kill', 'close', 'repeat'];
    // A server that loses data also forgets releases, and the ids that they barred.
    const lossy = this.struck.includes('failover') || this.struck.includes('restart');
    const longest = Math.max(LONG_LEASE + STORE_TIMEOUT, IDLE_WAITER_TTL);
    for (const key of server.primary.keys('lock')) {
      const state = server.primary.lock(key, server.micros);
      if (!state) continue;
      const now = server.micros / 1000;
      if (state.expiresAt() > now + longest) world.object('leftovers', `${key} stays for more than a lease`);
      const holders = [...state.holders].filter(
        ([, { phase, expires }]) => phase !== 'kept' && expires > now,
      );
      const waiters = [...state.queue].filter(([id]) => state.pulses.get(clientOf(id)) > now);
      for (const [id] of lossy ? [] : [...holders, ...waiters]) {
        if (!this.ownerOf(id).faults.some((kind) => unknowing.includes(kind)))
          world.object('leftovers', `${id} still holds or waits for ${key}`);
      }
    }
  }
}

const isDead = ({ killedAt }: Process) => killedAt !== undefined;
